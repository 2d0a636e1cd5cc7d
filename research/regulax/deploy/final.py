"""The final model: one arm of a finished study, trained once more on every labelled example."""

import dataclasses
import functools
import importlib.metadata
import math
import statistics
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from rich.console import Console

from regulax import places
from regulax.analysis import evidence
from regulax.config.forms import fields_of
from regulax.data import Data, Dataset, Part, Split
from regulax.deploy import model_folder, onnx_export
from regulax.deploy.predictors import Classifier, Regressor, chosen, named, predictor
from regulax.errors import InputError
from regulax.execution import stored_values
from regulax.execution.datasets import Datasets
from regulax.execution.dispatch import Dispatcher
from regulax.execution.identity import VERSIONS
from regulax.execution.jobs import Job, Options
from regulax.execution.machine import survey
from regulax.execution.planner import Planner, Request
from regulax.execution.pool import WorkerPool
from regulax.execution.setting_plan import SettingPlan
from regulax.execution.sources import neighbours_by_value
from regulax.models import Pretrained
from regulax.regularizers.base import HOOKS, Decision, History, Regularizer, Weights
from regulax.store import arrays, weights
from regulax.store.folder import Folder
from regulax.study.study import Spec, Study
from regulax.training.run import pick
from regulax.training.step import init
from regulax.wording import counted

_TRIED = 16  # examples on which an export must agree


class Source:
    """One arm of a finished study, as its folder has it."""

    def __init__(self, folder: Folder, setting: str | None, arm: str | None) -> None:
        self.folder, self.manifest = folder, folder.read_manifest()
        tables = evidence.load(folder, self.manifest, None)
        if any(len(row.records) < row.planned for table in tables for row in table.arms):
            raise InputError(
                f"The study in {folder.path} is unfinished. Repeat its command first: "
                f"{self.manifest.command}"
            )
        self.setting, self.arm = chosen(self.manifest, setting, arm)
        self._table: evidence.SettingResults = named("setting", tables, self.setting.name)
        records = filter(None, map(folder.read_record, self.arm.runs.values()))
        self.records = {record.seed: record for record in records}
        row = self._table.named(self.arm.name)
        if row is None or not row.ok:
            raise InputError(f"No run of the arm {self.arm.name!r} ended well. Choose another.")
        self._row = row
        # No example will be left to fit a decision rule to.
        self.offsets = row.offsets

    def request(self, study: Study, datasets: Datasets) -> Request:
        """For the run whose values stand for the arm, as the study made it."""
        study = dataclasses.replace(study, seeds=self.manifest.seeds)
        setting, name = named("setting", study.settings, self.setting.name), self.arm.name
        if datasets.load(setting.data).fingerprint != self.setting.fingerprint:
            raise self.changed("The data")
        plan = SettingPlan(study, setting, datasets, self.setting.search)
        if name not in plan.arms and not self.arm.is_recipe:
            raise self.changed("The set of arms")
        stored_values.adopt(plan, self.folder.path, self.arm.is_recipe)
        replicate = plan.exported[name]
        request = plan.request(name, replicate.chosen[name], replicate)
        if (record := self.records.get(request.seed)) is None:
            raise self.changed("The set of runs")
        forms = request.spec.as_forms()
        kinds = {"model": "model", "training": "training", "regularizers": "list of methods"}
        for kind in (kind for kind in kinds if forms[kind] != record.settings.get(kind)):
            raise self.changed(f"The {kinds[kind]} of the arm {name!r}")
        return request

    def has_code_of(self, job: Job, seed: int) -> bool:
        """Refuse a job that is not the stored run. False if its code cannot be compared."""
        now, then = job.identity, self.records[seed].identity
        # The manifest has no fingerprint of an arm's own data.
        if "data" in self.arm.changes and now["data"] != then.get("data"):
            raise self.changed("The data")
        if now.get("pretrained") != then.get("pretrained"):
            raise self.changed("The pretrained model")
        # A trace differs between releases, and a callback's code is not in it.
        if job.trace.calls_back or any(now.get(name) != then.get(name) for name in VERSIONS):
            return False
        if now["program"] != then.get("program"):
            raise self.changed("The code of the model, a method or a measure")
        return True

    def changed(self, what: str) -> InputError:
        return InputError(
            f"{what} has changed since the study in {self.folder.path} ran, so its choices and "
            "scores no longer apply. Undo the change, or run the study again."
        )

    def last_epoch(self, spec: Spec) -> int:
        """Where a rule stopped the arm's runs, the median of the epochs that it chose."""
        if not any(method.has("stopping") for method in spec.methods):
            return spec.training.epochs
        epochs = [own.chosen_epoch for own in self.records.values() if own.status == "ok"]
        return min(math.ceil(statistics.median(epochs)), spec.training.epochs)

    def estimate(self, data: Data) -> dict[str, Any]:
        """The score of the study that stands in for the final model's, with a sentence on it."""
        table, metric = self._table, self._table.metric
        # With folds, the arm was picked on examples that its own row tests.
        procedure = table.procedure if self._row is table.recommended else None
        values = table.values(procedure if procedure and procedure.ok else self._row)
        value, runs = float(values.mean()), counted(len(values), "fold" if data.folds else "seed")
        whose = "each fold's own recommended arm" if procedure and procedure.ok else "this arm"
        number = f"{value:.1%}" if metric.is_fraction else f"{value:.4g}"
        words = (
            "The final model has no test score of its own, as it trained on every example. The "
            f"study's estimate is the mean {table.split} {metric.title} of {whose}: {number} over "
            f"{runs}."
        )
        if table.split != "test":
            words += " No test data was scored, and choosing on validation data flatters it."
        if self.offsets:
            words += " Its decision rule is the median of those runs'."
        if data.per_class or data.label_noise:
            words += " Those runs had a subset or label noise, which the final model did not."
        found = {"metric": metric.name, "split": table.split, "runs": len(values)}
        return found | {"value": value if math.isfinite(value) else None, "in_words": words}


class StopAt(Regularizer):
    """Ends a run at an epoch, under the schedule of its whole length."""

    epoch: int

    def stopping(self, history: History) -> Decision:
        return Decision(stop=history["epoch"][-1] >= self.epoch, keep=True)


class _Everything(Datasets):
    """Every example trains, with its own label."""

    def _split(self, data: Data, seed: int, fold: int | None, refit: bool) -> Split:
        dataset = self.load(data)
        # Of the rows that a study leaves out as leaks, only the exact copies would add nothing.
        copies = dataset.left_out & np.isin(dataset.digests, dataset.digests[~dataset.left_out])
        rows = np.flatnonzero(~copies).astype(np.int32)
        whole = Part(rows, dataset.labels[rows])
        return Split(whole, pick(whole, slice(0)), pick(whole, slice(0)))


def finalize(
    source: Source, study_of: Callable[[], Study], out: places.Where, onnx: bool, options: Options
) -> Classifier | Regressor:
    """All that can be refused is, before anything is trained or written."""
    target = places.place(out)
    model_folder.check(target)
    if onnx:
        onnx_export.require()
    study, work = study_of(), Folder(target / model_folder.WORK)
    quiet = not options.progress
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    with (
        neighbours_by_value(),
        WorkerPool(work, options, survey(options, 1)) as pool,
    ):
        as_studied = Datasets(options.progress, pool.on_a_device)
        datasets = _Everything(options.progress, pool.on_a_device)
        request = source.request(study, as_studied)
        spec, last = request.spec, source.last_epoch(request.spec)
        again = _job(Planner(study, as_studied, pool, work, source.manifest.tested), request)
        if not source.has_code_of(again, request.seed):
            console.print("The arm's code could not be compared with the code that was studied.")
        request = dataclasses.replace(request, spec=_ending_at(spec, last), reported=False)
        job = _job(Planner(study, datasets, pool, work, test=False), request)
        about = _description(source, job, spec, last)
        own = {type(part).__name__: part for part in (spec.model, *request.spec.methods)}
        examples = _examples(datasets.load(spec.data), job)
        model = job.run.blueprint.model
        stem = {"frozen": model.variables_of("frozen")} if isinstance(model, Pretrained) else {}

        def loaded(tree: model_folder.Arrays) -> Classifier | Regressor:
            return predictor(tree | stem, about, job.label, own)

        if onnx:
            onnx_export.export(loaded(_untrained(job)), examples)
        epochs = counted(spec.training.epochs, "epoch")
        if last < spec.training.epochs:
            epochs = f"{last} of its {epochs}, the median that its runs chose"
        count = counted(len(job.run.train), "example")
        console.print(f"Training the arm {job.label!r} on all {count}, for {epochs}.")
        with work.claimed():
            tree = _trained(job, work, Dispatcher(work, pool, console, []))
            exported = onnx_export.export(loaded(tree), examples) if onnx else None
            model_folder.save(target, tree | stem, about, exported)
        places.remove(work.path)
    console.print(about["origin"]["estimate"]["in_words"])
    return loaded(tree)


def _job(planner: Planner, request: Request) -> Job:
    [[job]] = planner.jobs([[request]])
    if job.trace.failure:
        raise InputError(f"Arm {job.label!r} fails: {job.trace.failure['error']}")
    return job


def _ending_at(spec: Spec, epoch: int) -> Spec:
    """No validation data is left for a rule to watch, so a fixed epoch takes the rules' place."""
    methods = []
    for method in spec.regularizers:
        if not method.has("stopping"):
            methods.append(method)
        elif any(map(method.has, HOOKS.keys() - {"stopping"})):  # its other hooks go on acting
            cls = type(method)
            unstopping = type(
                cls.__name__, (cls,), {"stopping": None, "__module__": cls.__module__}
            )
            methods.append(
                unstopping(**{name: getattr(method, name) for name in fields_of(method)})
            )
    if epoch < spec.training.epochs:
        methods.append(StopAt(epoch))
    training = dataclasses.replace(spec.training, evaluate_every=epoch)
    return dataclasses.replace(spec, training=training, regularizers=tuple(methods))


def _examples(dataset: Dataset, job: Job) -> np.ndarray:
    """Some to try an export on. A table's categories are numbered otherwise, but will do."""
    stored = dataset.inputs[job.run.sample(job.run.train, _TRIED).rows]
    order = np.argsort([column.place for column in dataset.columns], kind="stable")
    return stored[:, order] if len(order) else stored.astype("f4") * np.float32(dataset.scale)


def _untrained(job: Job) -> model_folder.Arrays:
    blueprint = job.run.blueprint
    state = jax.jit(functools.partial(init, blueprint))(blueprint.completed(job.run.values))
    return weights.contents(jax.device_get(Weights(state.params, state.batch_stats)), job.run)[0]


def _trained(job: Job, work: Folder, dispatcher: Dispatcher) -> model_folder.Arrays:
    """A run that was interrupted goes on from its checkpoint."""
    job = dataclasses.replace(job, rivals=())
    if not dispatcher.scorable([job]):
        with dispatcher.progress:
            dispatcher.progress.begin("Training", 1)
            dispatcher.complete([job], again=True)
    if (record := work.read_record(job.id)) and record.status != "ok":
        raise InputError(f"On all the data, the arm {job.label!r} {record.status}: {record.error}")
    return arrays.load(work.weights(job.id))[0]


def _input(job: Job) -> dict[str, Any]:
    shape = job.data.about["preprocessing"]["shape"]
    found = {"name": onnx_export.INPUT, "dtype": "float32", "shape": ["N", *shape]}
    if not job.run.columns_fitted:
        holds = "images as N x H x W x C, from 0 to 1" if len(shape) == 3 else "features as given"
        return found | {"holds": holds}
    columns = [
        {"name": own.name, "kind": own.kind}
        | {key: value for key in ("part", "offset", "categories") if (value := getattr(own, key))}
        for own in sorted(job.run.columns_fitted, key=lambda own: own.place)
    ]
    holds = (
        "a float for each of the columns: a number or a part of a date, less any offset; a "
        "category's place in its list, or -1 for any other; NaN for a missing cell"
    )
    return found | {"holds": holds, "columns": columns}


def _description(source: Source, job: Job, spec: Spec, last: int) -> dict[str, Any]:
    """What `model.json` holds."""
    forms, classes = spec.as_forms(), job.data.about["classes"]
    output = {"name": onnx_export.PROBABILITIES, "shape": ["N", len(classes)]}
    return {
        **job.data.about,
        "input": _input(job),
        "output": output if classes else {"name": onnx_export.VALUES, "shape": ["N"]},
        "offsets": source.offsets,
        **weights.contents(Weights({}, {}), job.run)[1],
        "precision": "float32",  # the weights always are, and not every runtime has bfloat16
        "origin": {
            "study": source.manifest.name,
            "command": source.manifest.command,
            "setting": source.setting.name,
            "arm": source.arm.name,
            "training": forms["training"],
            "regularizers": forms["regularizers"],
            "epochs_trained": last,
            "examples": len(job.run.train),
            "fingerprint": job.data.fingerprint,
            "estimate": source.estimate(spec.data),
            "versions": {name: importlib.metadata.version(name) for name in ("regulax", "jax")},
        },
    }
