"""Storing the names and photos that a report needs, while the data is at hand."""

import base64
import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from regulax.analysis import evidence
from regulax.analysis.evidence import SettingResults
from regulax.analysis.predictions import ArmRun, advised_runs, once_each
from regulax.analysis.suspects import Finding, HeldOut
from regulax.data import Dataset, Part
from regulax.data.thumbnails import thumbnail
from regulax.execution.setting_plan import SettingPlan
from regulax.store.examples import (
    Gallery,
    Names,
    Photo,
    SettingExamples,
    StudyExamples,
    Thumbnail,
    basis,
)
from regulax.store.folder import Folder
from regulax.training.run import by_class
from regulax.wording import printable

_PHOTOS = 12  # in a gallery
_LOSSLESS = 64  # pixels a side


def store_examples(folder: Folder, plans: list[SettingPlan]) -> None:
    """Write examples.json for the folder's finished table."""
    results = evidence.load(folder, folder.read_manifest(), None)
    settings = [
        SettingExamples(basis=basis(shown.entry), names=_names(plan), gallery=_gallery(plan, shown))
        for plan, shown in zip(plans, results, strict=True)
    ]
    folder.write_examples(StudyExamples(settings=settings))


def _dataset(plan: SettingPlan, arm: str) -> Dataset:
    return plan.datasets.load(plan.exported[arm].chosen[arm].spec.data)


def _rows(part: Part) -> np.ndarray:
    return part.rows[by_class(part)]


def _names(plan: SettingPlan) -> list[Names]:
    """The names for every arm, since a later report may take any as its reference."""
    names = []
    for dataset in dict.fromkeys(_dataset(plan, arm) for arm in plan.jobs):
        arms = [arm for arm in plan.jobs if _dataset(plan, arm) is dataset]
        jobs = (job for arm in arms for job in plan.jobs[arm].values() if "test" in job.tests)
        parts = {job.tests["test"]: job.examples[job.tests["test"]] for job in jobs}
        rows = {key: _rows(part) for key, part in parts.items()}
        numbers = dataset.row_numbers(np.concatenate([*rows.values(), np.zeros(0, int)]))
        examples = {
            key: [*map(printable, dataset.places_of(own))]
            if numbers is None
            else numbers[own].tolist()
            for key, own in rows.items()
        }
        names.append(Names(arms=arms, classes=[*dataset.classes], examples=examples))
    return names


def _gallery(plan: SettingPlan, setting: SettingResults) -> Gallery | None:
    # Only arms on the data of the first are ever recommended.
    dataset, runs = _dataset(plan, setting.reference.name), advised_runs(setting)
    if not (dataset.is_image and dataset.classes):
        return None

    def held_out(runs: list[ArmRun], with_validation: bool) -> HeldOut | None:
        scored = []
        for arm, seed in runs:
            job, record = plan.jobs[arm.name][seed], arm.ok[seed]
            if record.test:
                scored.append((record.test, _rows(job.examples[job.tests["test"]])))
            if record.selection and (with_validation or not record.test):
                scored.append((record.selection, _rows(job.run.validation)))
        joined = HeldOut.of(scored, dataset.labels) if scored else None
        return joined if joined and len(joined.rows) else None

    every = held_out(runs, with_validation=not setting.entry.folds)
    shown = held_out(once_each(setting, runs), with_validation=False)
    if not (every and shown):
        return None
    seen: set[tuple[int, int]] = set()
    return Gallery(
        suspects=_photos(dataset, every.suspects(), seen),
        mistakes=_photos(dataset, shown.mistakes(), seen),
        examples=len(dataset.labels),
        checked=len(np.unique(every.rows)),
        accuracy=1 - every.wrong.mean(),
        scored=len(np.unique(shown.rows)),
        wrong=len(np.unique(shown.rows[shown.wrong])),
    )


def _photos(
    dataset: Dataset, findings: Iterable[Finding], seen: set[tuple[int, int]]
) -> list[Photo]:
    """The first findings whose pixels and label are not in `seen`, which they are added to."""
    photos: list[Photo] = []
    for row, predicted, probability in findings:
        if len(photos) == _PHOTOS:
            break
        content, label = dataset.digests[row], dataset.labels[row]
        if (content, label) not in seen:
            seen.add((content, label))
            photo = Photo(
                place=printable(dataset.places_of([row])[0]),
                copies=int(((dataset.digests == content) & (dataset.labels == label)).sum()) - 1,
                label=dataset.classes[label],
                predicted=dataset.classes[predicted],
                probability=probability,
                thumbnail=_encoded(thumbnail(dataset, row)),
            )
            photos.append(photo)
    return photos


def _encoded(image: Image.Image) -> Thumbnail:
    file, is_small = io.BytesIO(), max(image.size) <= _LOSSLESS
    image.save(file, "png" if is_small else "jpeg", quality=80)
    text = base64.b64encode(file.getvalue()).decode()
    return Thumbnail(kind="png" if is_small else "jpeg", text=text)
