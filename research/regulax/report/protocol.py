"""A paragraph that states how a table was made, for a paper's section on methods."""

import functools
from collections.abc import Iterator

from regulax.analysis.across import across
from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import SettingResults
from regulax.config.forms import written
from regulax.report import display
from regulax.report.wording import listing, searched
from regulax.store.manifest import Manifest
from regulax.wording import counted

_CHOICES = {
    "each": "Each replicate ran a search of its own, so the intervals cover the luck of tuning.",
    "shared": "The replicates shared one search, and each chose from it on its own random half of "
    "the validation examples; the intervals allow for the luck that they have in common.",
    "once": "One choice of values served all seeds, and the intervals leave out its luck.",
}


def paragraph(manifest: Manifest, analyses: list[Analysis]) -> str:
    settings, called = [own.setting for own in analyses], functools.partial(_called, manifest)
    arms = dict.fromkeys(called(arm.name) for setting in settings for arm in setting.arms[1:])
    reference = called(settings[0].reference.name)
    sentences = [f"We compared {listing([*arms], 20)} with {reference}."] if arms else []
    # What holds for every setting is said once, and the rest with the names of its settings.
    for aspect in (_data, _training, _replicates, _tuning, _scoring):
        by_text: dict[str, list[str]] = {}
        for setting in settings:
            for text in aspect(manifest, setting):
                by_text.setdefault(text, []).append(called(setting.name))
        for text, where in by_text.items():
            is_general = len(where) == len(settings) and aspect is not _data
            lowered = text[0].lower() + text[1:]
            sentences.append(text if is_general else f"On {listing(where, 20)}, {lowered}")
    if lost := sum(len(arm.lost) for setting in settings for arm in setting.arms):
        sentences.append(f"In all, {counted(lost, 'reported run')} diverged or failed.")
    return " ".join([*sentences, *_statistics(analyses), *_software(settings)])


def _called(manifest: Manifest, name: str) -> str:
    return manifest.layout.names.get(name, name) if manifest.layout else name


def _changed(setting: SettingResults) -> list[str]:
    return [arm.name for arm in setting.arms if arm.entry.changes and not arm.entry.is_recipe]


def _data(manifest: Manifest, setting: SettingResults) -> Iterator[str]:
    fields = setting.entry.data.get("fields", {})
    noise = fields.get("label_noise")
    wrong = (
        f", and {100 * noise:g}% of the training and validation labels were made wrong"
        if noise
        else ""
    )
    yield f"There were {display.sizes(setting)}{wrong}."


def _training(manifest: Manifest, setting: SettingResults) -> Iterator[str]:
    entry = setting.entry
    yield f"The model was {written(entry.model)}."
    yield f"It was trained with {entry.training_in_words or written(entry.training)}."
    if shared := display.shared(setting):
        yield f"Every arm had {listing(shared, 20)}."
    if changed := [_called(manifest, name) for name in _changed(setting)]:
        yield f"The model, training or data differed in {listing(changed, 20)}."


def _replicates(manifest: Manifest, setting: SettingResults) -> Iterator[str]:
    count = setting.reference.planned
    how = f"on each of {count} folds" if setting.entry.folds else f"with {counted(count, 'seed')}"
    limit = ", as far as those differences allow" * any(_changed(setting))
    yield (
        f"Each arm was run {how}, and within a replicate all arms had the same split, initial "
        f"weights and order of batches{limit}."
    )
    if manifest.refit:
        yield "The reported runs were trained on the validation examples too."


def _tuning(manifest: Manifest, setting: SettingResults) -> Iterator[str]:
    arms = [arm for arm in setting.arms if not arm.entry.is_recipe]
    ranges = {key: own for arm in arms for key, own in arm.entry.ranges.items()}
    if not ranges:
        yield "No value was tuned."
        return
    users: dict[str, dict[str, list[str]]] = {key: {} for key in ranges}
    for arm in arms:
        for key, own in arm.entry.ranges.items():
            users[key].setdefault(searched(own), []).append(_called(manifest, arm.name))
    spans = [
        f"{key} from {span}" + f" for {listing(names)}" * (len(by_span) > 1)
        for key, by_span in users.items()
        for span, names in by_span.items()
    ]
    budget = (
        f"up to {counted(manifest.trials, 'trial')} an arm"
        if manifest.trials
        else "an earlier study's trials"
    )
    judge = f"validation {setting.metric.title}"
    yield f"A staged search with {budget} chose {listing(spans, 20)}, by {judge}."
    closed = {key for arm in arms for key, own in arm.entry.ranges.items() if not own.open}
    if opened := [key for key in ranges if key not in closed]:
        which = (
            "each range" if len(opened) == len(ranges) else f"the range of {listing(opened, 20)}"
        )
        yield f"The search was free to go past the ends of {which}."
    yield _CHOICES[setting.entry.search or "once"]
    if setting.recipe:
        yield "The recipe, a combination of the methods, had further trials."


def _scoring(manifest: Manifest, setting: SettingResults) -> Iterator[str]:
    entry = setting.entry
    chose = ", which also chose values" * bool(entry.search)
    unseen = ", which took no part in any choice" if manifest.tested else chose
    yield f"We report {setting.metric.title} on the {setting.split} examples{unseen}."
    if setting.reference.scores("with_copies"):
        yield "Test examples with a near copy in training or validation were left out."
    if entry.leans:
        yield "A logit adjustment for rare classes was fitted to validation examples."
    for test in entry.further_tests:
        variants = [own for own in entry.variants_of(test) if own.counts]
        kinds = counted(len({own.kind for own in variants}), "corruption")
        if test.generated:
            yield (
                f"Scores under corruption are means over {kinds} of the test images at five "
                "severities. These have the constants of CIFAR-10-C (Hendrycks and Dietterich, "
                "2019), but are a subset of its kinds, generated anew, and not that benchmark."
            )
        elif variants:
            yield f"Scores on {test.name} are means over its {kinds} at five severities."
        else:
            yield f"The test set {test.name} has {counted(test.count, 'example')}."
    columns = " ".join(manifest.layout.columns if manifest.layout else ())
    if "calibration_error" in f"{columns} {setting.metric.name}":
        yield "Calibration error is the expected one, over 15 equal bins of confidence."
    if "scaled_" in columns and setting.on("test", "scaled_loss"):
        yield "Temperatures were fitted to the validation log loss (Guo et al., 2017)."


def _statistics(analyses: list[Analysis]) -> Iterator[str]:
    contrasts = [own for analysis in analyses for own in analysis.differences.values()]
    if any(own.interval for own in contrasts):
        examples = " and the draw of examples" * any(own.joint for own in contrasts)
        yield (
            f"Differences are paired by replicate, and their 95% intervals cover the seeds"
            f"{examples}. We call one clear if p is below 0.05 after Holm's adjustment over the "
            "arms, for each setting, test set and metric."
        )
    if (overall := across(analyses)) and overall.data_sets > 1:
        yield f"Means over settings have a t interval that counts {overall.data_sets} data sets."


def _software(settings: list[SettingResults]) -> Iterator[str]:
    used = [run.environment for s in settings for arm in s.arms for run in arm.ok.values()]

    def versions(name: str) -> str:
        return listing(sorted({own.versions.get(name, "") for own in used})).strip()

    if used:
        devices = listing(sorted({own.device for own in used}))
        yield f"We used regulax {versions('regulax')} and JAX {versions('jax')}, on {devices}."
