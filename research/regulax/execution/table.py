"""A study's settings and rows while it runs, and the manifest that they make."""

from dataclasses import dataclass
from typing import Any

from regulax.execution.datasets import Datasets
from regulax.execution.tuning import Row, candidates
from regulax.regularizers.base import Regularizer
from regulax.store.manifest import ArmEntry, Level, Metric, RangeEntry, SettingEntry, TrialEntry
from regulax.study.ranges import LogUniform
from regulax.study.source import as_python
from regulax.study.spec import Spec
from regulax.study.study import RECIPE, Setting, Study
from regulax.training.scores import by_class


@dataclass
class Column:
    """A setting with its rows."""

    setting: Setting
    metric: Metric
    rows: list[Row]
    shared: list[Regularizer]  # what every arm of the study has: its base
    recommended: str | None = None


def columns(study: Study, datasets: Datasets) -> list[Column]:
    arms = study.rows
    first, *others = (arm.regularizers for arm in arms.values())
    shared = [method for method in first if others and all(method in own for own in others)]
    found = []
    for setting in study.settings:
        specs = {name: Spec.of(setting, study.training, arm) for name, arm in arms.items()}
        rows = [Row(n, arms[n], spec, candidates(spec, study.trials)) for n, spec in specs.items()]
        found.append(Column(setting, study.metric or datasets.metric(setting.data), rows, shared))
    return found


def entry(study: Study, column: Column, datasets: Datasets, refit: bool) -> SettingEntry:
    setting = column.setting
    dataset = datasets.load(setting.data)
    parts = datasets.split(setting.data, study.seed_list[0], refit)
    groups = (
        None if dataset.groups is None else dataset.groups[parts.test.rows][by_class(parts.test)]
    )
    clustered = groups is not None and len(set(groups)) < len(groups)
    default = getattr(setting.model, "default_normalization", None)
    brought = [f"{default!r} unless replaced"] if default else []
    arms = [_arm(study, column, row) for row in column.rows]
    if study.recipe and not any(row.name == RECIPE or row.jobs for row in column.rows):
        arms.append(ArmEntry(name=RECIPE))
    return SettingEntry(
        name=setting.name,
        data=repr(setting.data),
        model=as_python(setting.model),
        training=repr(study.training),
        base=[*map(repr, column.shared), *brought],
        metric=column.metric,
        classes=list(dataset.classes),
        shape=list(dataset.shape),
        fingerprint=dataset.fingerprint,
        sizes={name: len(getattr(parts, name)) for name in ("train", "validation", "test")},
        test_groups=groups.tolist() if groups is not None and clustered else None,
        plane=datasets.plane(setting.data),
        notes=list(dataset.notes),
        arms=arms,
        recommended=column.recommended,
    )


def _arm(study: Study, column: Column, row: Row) -> ArmEntry:
    spec = row.chosen.spec if row.chosen else row.spec
    pairs = zip(row.spec.regularizers, spec.regularizers, strict=True)
    chosen = row.chosen.values if row.chosen else {}
    ranges = {
        _short(path): RangeEntry(
            text=repr(slot.range),
            log=isinstance(slot.range, LogUniform),
            chosen=_level(chosen[path]) if chosen else None,
            at_edge=bool(chosen) and slot.range.near_edge(chosen[path]),
        )
        for path, slot in (row.spec.slots.items() if row.trials else ())
    }
    trials = [
        TrialEntry(
            values={_short(path): _level(value) for path, value in trial.values.items()},
            runs=[job.id for job in trial.jobs],
            score=trial.merit[0] if trial.merit else None,
        )
        for trial in row.trials
    ]
    changes = [n for n in ("model", "training", "data") if getattr(row.arm, n) is not None]
    if row.name == RECIPE and study.recipe and spec.training != study.training:
        changes = ["training"]
    return ArmEntry(
        name=row.name,
        methods=[repr(fixed) for ranged, fixed in pairs if ranged not in column.shared],
        changes=[as_python(getattr(spec, name)) for name in changes],
        levels={name: _level(value) for name, value in row.arm.levels.items()},
        runs={job.run.seed: job.id for job in row.jobs},
        ranges=ranges or row.adopted,
        trials=trials,
    )


def _short(path: str) -> str:
    return path.removeprefix("optimizer.")


def _level(value: Any) -> Level:
    return value if isinstance(value, Level) else as_python(value)
