"""The manifest's entry for a setting."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from regulax.config.forms import Form, as_python, to_form
from regulax.config.ranges import Slot
from regulax.data import caveats, split_notes
from regulax.execution.identity import examples_digest, metric_entry
from regulax.execution.jobs import Job
from regulax.execution.setting_plan import SettingPlan
from regulax.execution.shifts import Shifts
from regulax.models import Pretrained
from regulax.regularizers.normalization import default_of
from regulax.store.manifest import ArmEntry, Level, RangeEntry, SettingEntry, TrialEntry
from regulax.study.study import RECIPE, Study
from regulax.training.metrics import AUC, F1
from regulax.training.run import by_class
from regulax.wording import counted

_NO_RULE = (
    "Rare classes are predicted only where they are the likeliest, which may be nowhere: a better "
    "rule takes validation examples to fit, and so no refit."
)


def setting_entry(study: Study, plan: SettingPlan, test: bool, shifts: Shifts) -> SettingEntry:
    setting, first, datasets = plan.setting, plan.replicates[0], plan.datasets
    dataset = datasets.load(setting.data)
    parts = datasets.split(setting.data, first.seed, first.fold, study.refit and test)
    names = [*plan.arms, RECIPE] if plan.space.ingredients else [*plan.arms]
    arms = [_arm(study, plan, name) for name in names]
    return SettingEntry(
        name=setting.name,
        data=to_form(setting.data),
        model=to_form(setting.model),
        training=to_form(study.training),
        training_in_words=study.training.in_words(),
        base=to_form(plan.space.base),
        normalization=to_form(default_of(setting.model)),
        task=plan.task.name,
        target=None if dataset.preprocessing.get("layout") else dataset.preprocessing.get("target"),
        task_metrics=[metric_entry(metric, plan.task) for metric in plan.task.metrics],
        metric=plan.metric_entry,
        classes=list(dataset.classes),
        shape=list(dataset.shape),
        fingerprint=dataset.fingerprint,
        sizes={name: len(getattr(parts, name)) for name in ("train", "validation", "test")},
        search=plan.way if any(arm.ranges for arm in arms) else None,
        folds=[replicate.seed for replicate in plan.scored] if plan.final else [],
        final_seed=plan.final.seed if plan.final else None,
        groups=_groups(plan, test),
        plane=datasets.plane(setting.data),
        notes=[*dataset.notes, *split_notes(dataset, setting.data), *_notes(plan)],
        leans=plan.leans,
        test_sets=shifts.entries(plan.shifts if test else (), setting.data),
        caveats=[*caveats(dataset, setting.data), *[_NO_RULE] * (plan.wants_rule > plan.leans)],
        arms=arms,
        yardsticks=[ArmEntry(name=name, **_runs(jobs)) for name, jobs in plan.yardsticks.items()],
        recommended=plan.recommended,
        recommended_by_seed=plan.recommended_by_seed,
    )


def _notes(plan: SettingPlan) -> Iterator[str]:
    model, classes = plan.setting.model, plan.datasets.load(plan.setting.data).classes
    if isinstance(model, Pretrained) and model.train != "all":
        yield (
            f"The stem of {model.source} is frozen. Augmentation acts on the images, flips and the "
            "bank of crops as cached views of them, and every other method acts on the stem's "
            "outputs."
        )
    if isinstance(plan.metric, F1) and plan.metric.positive is not None:
        yield f"F1 is that of class {classes[plan.metric.positive]}."
    elif isinstance(plan.metric, F1 | AUC) and len(classes) > 2:
        yield f"{plan.metric.title} is the mean over the classes, each against all others."


def _runs(jobs: dict[int, Job]) -> dict[str, Any]:
    tests = {seed: job.tests for seed, job in jobs.items()}
    return {"tests": tests, "runs": {seed: job.id for seed, job in jobs.items()}}


def _groups(plan: SettingPlan, test: bool) -> dict[str, list[int]]:
    by_examples, needed = {}, False
    # The reference's data comes last, so that its numbers stand wherever examples are shared.
    for data in reversed(dict.fromkeys(spec.data for spec in plan.space.specs.values())):
        dataset, parts = plan.datasets.load(data), plan.scored_parts(data, test)
        for name, part in {examples_digest(dataset, p): p for p in parts}.items():
            by_examples[name] = groups = dataset.groups_of(part.rows[by_class(part)]).tolist()
            fixed = all(np.array_equal(c, vars(parts[0])[n]) for n, c in vars(part).items())
            needed |= len(set(groups)) < len(groups) or not fixed
    return by_examples if needed else {}


def _arm(study: Study, plan: SettingPlan, name: str) -> ArmEntry:
    arm, exported = plan.arms.get(name), plan.exported.get(name)
    ranged = plan.space.specs.get(name)
    spec = exported.chosen[name].spec if exported else ranged
    if spec is None:
        return ArmEntry(name=name, is_recipe=True, trials=_trials(plan, name))
    # The base is told by its place in an arm, and in the recipe by its class.
    shared = [type(method) for method in plan.space.base]
    methods = [method for method in spec.regularizers if type(method) not in shared]
    if ranged:
        pairs = zip(ranged.regularizers, spec.regularizers, strict=True)
        methods = [fixed for method, fixed in pairs if method not in plan.space.base]
    changes = [n for n in ("model", "training", "data") if getattr(arm, n, None) is not None]
    if arm is None and spec.training != study.training:
        changes = ["training"]
    jobs, levels = plan.jobs.get(name, {}), arm.levels if arm else {}
    sites = jobs[exported.seed].trace.sites if exported and jobs else ()
    in_words = [method.in_words(sites) for method in spec.methods] if sites else []
    if isinstance(spec.model, Pretrained):
        in_words.insert(0, spec.model.in_words(plan.datasets.load(spec.data).shape))
    if sites and exported:
        in_words = [*_inputs_in_words(jobs[exported.seed]), *in_words, spec.training.in_words()]
    return ArmEntry(
        name=name,
        is_recipe=arm is None,
        methods=to_form(methods),
        changes={kind: to_form(getattr(spec, kind)) for kind in changes},
        levels={k: v if isinstance(v, Level) else as_python(v) for k, v in levels.items()},
        **_runs(jobs),
        ranges=plan.adopted[name] if name in plan.adopted else _ranges(plan, name),
        trials=_trials(plan, name),
        exported_seed=exported.seed if exported else None,
        validation=plan.validation.get(name),
        in_words=in_words if sites else [],
    )


def _inputs_in_words(job: Job) -> Iterator[str]:
    if columns := job.run.columns_fitted:
        pieces = max((len(own.edges) - 1 for own in columns), default=0)
        numbers = f"cut into up to {pieces} linear pieces" if pieces > 1 else "standardized"
        yield (
            f"{counted(job.run.blueprint.encoded, 'input')}: numbers {numbers}, common categories "
            "one-hot, and a flag where a cell is missing"
        )


def _ranges(plan: SettingPlan, name: str) -> dict[str, RangeEntry]:
    exported = plan.exported.get(name)
    chosen = {replicate.seed: replicate.chosen[name] for replicate in plan.replicates if exported}
    if name not in plan.arms:
        optimizers = {seed: trial.spec.training.optimizer for seed, trial in chosen.items()}
        rates = {seed: value_form(used.learning_rate) for seed, used in optimizers.items()}
        rate = rates[exported.seed] if exported else None
        return {"learning_rate": RangeEntry(chosen=rate, by_seed=rates)}
    return {
        _short(path): RangeEntry(
            range=to_form(slot.range),
            open=slot.range.is_open,
            chosen=value_form(chosen[exported.seed].values[path]) if exported else None,
            by_seed={seed: value_form(trial.values[path]) for seed, trial in chosen.items()},
            at_edge=bool(exported) and _is_at_edge(plan, name, path, slot),
        )
        for path, slot in plan.space.specs[name].slots.items()
        if plan.space.trials
    }


def _is_at_edge(plan: SettingPlan, name: str, path: str, slot: Slot) -> bool:
    """Whether most replicates, the exported one among them, ran into the same end."""
    edges = {}
    for replicate in plan.replicates:
        value = replicate.chosen[name].values[path]
        edges[replicate] = edge = slot.range.edge(value)
        if slot.range.is_open:
            tried = (trial.values[path] for trial in replicate.search.trials[name])
            # That a method is best at its weakest is a finding, and no fault of the range.
            weakest = path in plan.space.specs[name].strengths and edge == 2 * slot.weak_end - 1
            if weakest or any(edge * (other - value) > 0 for other in tried):
                edges[replicate] = 0
    edge = edges[plan.exported[name]]
    return bool(edge) and 2 * [*edges.values()].count(edge) > len(edges)


def _trials(plan: SettingPlan, name: str) -> list[TrialEntry]:
    return [
        TrialEntry(
            values={_short(path): value_form(value) for path, value in trial.values.items()},
            seed=None if plan.way == "shared" else replicate.seed,
            runs=trial.runs,
            score=plan.space.scoring.sign * search.judge.merit(trial)[0] if trial.marks else None,
        )
        for search, replicate in plan.searches.items()
        for trial in search.trials.get(name, ())
        if trial.runs
    ]


def _short(path: str) -> str:
    return path.removeprefix("optimizer.")


def value_form(value: Any) -> Form:
    """A chosen value's form. None alone would say that nothing has been chosen."""
    return {"code": "None"} if value is None else to_form(value)
