"""The manifest's entry for a setting."""

from typing import Any

import numpy as np

from regulax.config.forms import as_python
from regulax.config.ranges import LogUniform, Slot
from regulax.data import Data, Part, caveats, split_notes
from regulax.execution.column import Column
from regulax.execution.datasets import Datasets
from regulax.regularizers.normalization import default_of
from regulax.store.manifest import ArmEntry, Level, RangeEntry, SettingEntry, TrialEntry
from regulax.study.study import RECIPE, Study
from regulax.training.scores import by_class, examples_digest


def entry(study: Study, column: Column, datasets: Datasets, test: bool) -> SettingEntry:
    setting, first = column.setting, column.replicates[0]
    dataset = datasets.load(setting.data)
    parts = datasets.split(setting.data, first.seed, first.fold, study.refit and test)
    default = default_of(setting.model)
    brought = [f"{default!r} unless replaced"] if default else []
    names = [*column.arms, *[RECIPE] * bool(column.brief.ingredients)]
    arms = [_arm(study, column, name) for name in names]
    return SettingEntry(
        name=setting.name,
        data=repr(setting.data),
        model=as_python(setting.model),
        training=repr(study.training),
        base=[*map(repr, column.brief.base), *brought],
        metric=column.metric,
        classes=list(dataset.classes),
        shape=list(dataset.shape),
        fingerprint=dataset.fingerprint,
        sizes={name: len(getattr(parts, name)) for name in ("train", "validation", "test")},
        search=column.way if any(arm.ranges for arm in arms) else None,
        folds=[replicate.seed for replicate in column.scored] if column.final else [],
        final_seed=column.final.seed if column.final else None,
        groups=_groups(column, datasets, test),
        plane=datasets.plane(setting.data),
        notes=[*dataset.notes, *split_notes(dataset, setting.data)],
        caveats=caveats(dataset, setting.data),
        arms=arms,
        recommended=column.recommended,
        recommended_by_seed=column.recommended_by_seed,
    )


def scored_parts(column: Column, datasets: Datasets, data: Data, test: bool) -> list[Part]:
    """The examples that each replicate adds to the table."""
    splits = (datasets.split(data, own.seed, own.fold, False) for own in column.scored)
    return [parts.test if test else parts.validation for parts in splits]


def _groups(column: Column, datasets: Datasets, test: bool) -> dict[str, list[int]]:
    found, needed = {}, False
    for data in dict.fromkeys(spec.data for spec in column.brief.specs.values()):
        dataset, parts = datasets.load(data), scored_parts(column, datasets, data, test)
        for name, part in {examples_digest(own, dataset.fingerprint): own for own in parts}.items():
            found[name] = groups = dataset.groups_of(part.rows[by_class(part)]).tolist()
            fixed = all(np.array_equal(own, vars(parts[0])[n]) for n, own in vars(part).items())
            needed |= len(set(groups)) < len(groups) or not fixed
    return found if needed else {}


def _arm(study: Study, column: Column, name: str) -> ArmEntry:
    arm, exported = column.arms.get(name), column.exported.get(name)
    ranged = column.brief.specs.get(name)
    spec = exported.chosen[name].spec if exported else ranged
    if spec is None:
        return ArmEntry(name=name, trials=_trials(column, name))
    # The base is told by its place in an arm, and in the recipe by its class.
    shared = [type(method) for method in column.brief.base]
    methods = [method for method in spec.regularizers if type(method) not in shared]
    if ranged:
        pairs = zip(ranged.regularizers, spec.regularizers, strict=True)
        methods = [fixed for method, fixed in pairs if method not in column.brief.base]
    changes = [n for n in ("model", "training", "data") if getattr(arm, n, None) is not None]
    if arm is None and spec.training != study.training:
        changes = ["training"]
    jobs = column.jobs.get(name, {})
    sites = jobs[exported.seed].findings.sites if exported and jobs else ()
    return ArmEntry(
        name=name,
        methods=[*map(repr, methods)],
        changes=[as_python(getattr(spec, name)) for name in changes],
        levels={key: _level(value) for key, value in arm.levels.items()} if arm else {},
        runs={seed: job.id for seed, job in jobs.items()},
        ranges=column.adopted[name] if name in column.adopted else _ranges(column, name),
        trials=_trials(column, name),
        exported_seed=exported.seed if exported else None,
        validation=column.validation.get(name),
        in_words=[*(m.in_words(sites) for m in spec.methods), spec.training.in_words()]
        if sites
        else [],
    )


def _ranges(column: Column, name: str) -> dict[str, RangeEntry]:
    exported = column.exported.get(name)
    chosen = {own.seed: own.chosen[name] for own in column.replicates if exported}
    if name not in column.arms:
        rates = {s: _level(own.spec.training.optimizer.learning_rate) for s, own in chosen.items()}
        rate = rates[exported.seed] if exported else None
        text = "the recipe's search"
        return {"learning_rate": RangeEntry(text=text, log=True, chosen=rate, by_seed=rates)}
    return {
        _short(path): RangeEntry(
            text=repr(slot.range),
            log=isinstance(slot.range, LogUniform),
            open=slot.range.is_open,
            chosen=_level(chosen[exported.seed].values[path]) if exported else None,
            by_seed={seed: _level(own.values[path]) for seed, own in chosen.items()},
            at_edge=bool(exported) and _is_at_edge(column, name, path, slot),
        )
        for path, slot in column.brief.specs[name].slots.items()
        if column.brief.trials
    }


def _is_at_edge(column: Column, name: str, path: str, slot: Slot) -> bool:
    """Whether most replicates, the exported one among them, ran into the same end."""
    edges = {}
    for replicate in column.replicates:
        value = replicate.chosen[name].values[path]
        edges[replicate] = edge = slot.range.edge(value)
        if slot.range.is_open:
            tried = (trial.values[path] for trial in replicate.search.trials[name])
            # That a method is best at its weakest is a finding, and no fault of the range.
            weakest = path in column.brief.specs[name].strengths and edge == 2 * slot.weak_end - 1
            edges[replicate] *= not (weakest or any(edge * (other - value) > 0 for other in tried))
    edge = edges[column.exported[name]]
    return bool(edge) and 2 * [*edges.values()].count(edge) > len(edges)


def _trials(column: Column, name: str) -> list[TrialEntry]:
    return [
        TrialEntry(
            values={_short(path): _level(value) for path, value in trial.values.items()},
            seed=None if column.way == "shared" else replicate.seed,
            runs=trial.runs,
            score=search.judge.merit(trial)[0] if trial.marks else None,
        )
        for search, replicate in column.searches.items()
        for trial in search.trials.get(name, ())
        if trial.runs
    ]


def _short(path: str) -> str:
    return path.removeprefix("optimizer.")


def _level(value: Any) -> Level:
    return value if isinstance(value, Level) else as_python(value)
