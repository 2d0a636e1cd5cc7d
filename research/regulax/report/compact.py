"""A copy of a finished study that is small enough to commit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from regulax import places
from regulax.config.layout import Column
from regulax.errors import InputError
from regulax.report.files import write
from regulax.report.results import Results, read
from regulax.store.folder import Folder
from regulax.store.manifest import Manifest
from regulax.store.record import BOUNDARY, OWN_PARTS, Record, Scores

_ROWS = 20  # of a history


def export(results: Results, target: places.Where) -> Results:
    """Copy what a table rests on: no weights, no trials that have a score, and shorter histories.

    The examples' names and photos stay behind, so the copy has no predictions and no gallery.

    Args:
        results: Of a finished study.
        target: A folder that holds no study.
    """
    source, folder = Folder(results.path), Folder(target)
    if not results.finished:
        raise InputError(f"{source.path} is unfinished. Run its command again, then export it.")
    folder.check()
    if folder.manifest() or folder.private.exists():
        raise InputError(f"{folder.path} holds a study already: remove it, or choose another.")
    settings = [
        entry.but(yardsticks=[own.entry for own in analysis.setting.yardsticks])
        for entry, analysis in zip(results.manifest.settings, results.analyses, strict=True)
    ]
    manifest = results.manifest.but(settings=settings, added={})  # those are paths of this machine
    shown, unmarked = _shown(manifest)
    records = filter(None, source.read_records(shown).values())
    compact = (_compact(record, shown[record.id], unmarked) for record in records)
    places.each(folder.write_record, _as_drawn(compact, results), folder.path)
    folder.write_manifest(manifest, indent=None)
    if (recipe := source.path / "recipe.py").exists():
        folder.publish({recipe.name: recipe.read_bytes()})
    write(exported := read(folder.path))
    return exported


def _shown(manifest: Manifest) -> tuple[dict[str, set[str]], set[str]]:
    """By run, the metrics and test sets that some table shows; and the single corruptions."""
    shown: dict[str, set[str]] = defaultdict(set)
    unmarked: set[str] = set()  # their marks would be most of the copy
    columns = manifest.layout.columns if manifest.layout else ()
    for setting in manifest.settings:
        # Some are held against guessing in place of the study's own.
        guessed = [
            m for m in setting.task_metrics if m.chance is not None or m.balanced * setting.leans
        ]
        metrics = {own.key for own in (setting.metric, setting.task_metrics[0], *guessed)}
        metrics |= {name for own in columns if (name := Column.of(own).metric)}
        single = {own.name for own in setting.test_sets if own.of}
        single -= {Column.of(own).source for own in columns}
        for arm in (*setting.arms, *setting.yardsticks):
            lost = [(-1, run) for trial in arm.trials if trial.score is None for run in trial.runs]
            for seed, run in (*arm.runs.items(), *lost):
                tests = arm.tests.get(seed, {})
                shown[run] |= {*metrics, *tests.values()}
                unmarked |= {key for name, key in tests.items() if name in single}
    return shown, unmarked


def _compact(record: Record, shown: set[str], unmarked: set[str]) -> Record:
    """Scores stay exact, so every table is the same."""
    epochs = record.history.get("epoch", [])
    # A measure of that length may be one per row of the history.
    follows = any(isinstance(v, list) and len(v) == len(epochs) for v in record.measures.values())
    every = 1 if follows else max(1, math.ceil(len(epochs) / _ROWS))
    rows = [
        row
        for row, epoch in enumerate(epochs)
        if row % every == 0 or epoch in (record.chosen_epoch, epochs[-1])
    ]
    history = {
        name: [column[row] if name == "epoch" else _rounded(column[row]) for row in rows]
        for name, column in record.history.items()
    }
    scores = {
        part: own.but(marks={k: own.marks[k] for k in own.marks if k in shown}, predictions={})
        for part, own in record.scores.items()
        if part in shown or part in OWN_PARTS
    }
    scores |= {part: scores[part].but(marks={}) for part in unmarked & scores.keys()}
    if shown & scores.keys():  # no table then shows validation data
        scores.pop("crossed", None)
    return record.but(history=history, rulings=None, scores=scores)


def _as_drawn(records: Iterable[Record], results: Results) -> Iterator[Record]:
    """With only the matrices, reliability bins and boundaries that the figures show."""
    parts, confused, outlined = set(), set(), set()
    for setting in (analysis.setting for analysis in results.analyses):
        for arm in setting.arms:
            own = {
                (run.id, arm.entry.tests.get(seed, {}).get(setting.split, setting.split))
                for seed, run in arm.ok.items()
            }
            parts |= own
            confused |= own if arm in setting.featured else set()
            outlined |= {run.id for run in [*arm.ok.values()][:1]}

    def drawn(place: tuple[str, str], scores: Scores) -> Scores:
        bins = [(count, *map(_rounded, shares)) for count, *shares in scores.reliability]
        return scores.but(
            reliability=bins * (place in parts), confusion=scores.confusion * (place in confused)
        )

    for record in records:
        yield record.but(
            scores={part: drawn((record.id, part), own) for part, own in record.scores.items()},
            measures={
                k: v for k, v in record.measures.items() if k != BOUNDARY or record.id in outlined
            },
        )


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
