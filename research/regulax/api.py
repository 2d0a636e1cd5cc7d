"""`rx.run`, `rx.estimate`, `rx.score` and `rx.finalize`."""

import dataclasses
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from regulax import report
from regulax.data.readers import found_place
from regulax.deploy import final
from regulax.deploy.predictors import Classifier, Regressor
from regulax.errors import InputError, unknown
from regulax.execution import hosts
from regulax.execution.estimate import Estimate
from regulax.execution.events import Callback
from regulax.execution.follower import follow
from regulax.execution.jobs import Options
from regulax.execution.session import Order, session
from regulax.places import Remote, Where, place
from regulax.report.files import refresh
from regulax.store.folder import Folder
from regulax.study.study import CORRUPTED, Study


class RunOptions(TypedDict, total=False):
    workers: int | None
    threads: int
    strategy: Literal["auto", "steps", "scan", "pack"]
    pack_size: int | None
    mesh: tuple[int, int] | None
    stream: bool | None
    checkpoint_seconds: float
    keep: Literal["best", "all", "none"]
    shard: tuple[int, int] | None
    distributed: bool
    test: bool
    values: Where | None
    progress: bool
    tensorboard: bool
    callback: Callback | None


def run(study: Study, out: Where | None = None, **options: Unpack[RunOptions]) -> report.Results:
    """Train and score what is missing from a study's folder, and write its table and report.

    Args:
        study: What to run.
        out: The folder, which may be on gs:// or s3://. By default `runs/<name>`.
        workers: Processes that train. By default one per core or GPU; 0 trains in this process.
        threads: Of a CPU worker; by default 1.
        strategy: "steps" calls each step from Python, "scan" compiles whole epochs, and "pack"
            also vectorizes runs. By default, "auto" takes what suits the platform and the model.
        pack_size: The most runs in one program. By default it is found by timing, up to 64.
        mesh: How many devices runs are spread over, and how many each batch is.
        stream: Whether to read batches from disk. By default, if the data is large.
        checkpoint_seconds: Time between the checkpoints of a run; by default 300.
        keep: Whose weights to keep: each arm's "best" seed (the default), "all" or "none".
        shard: `(I, N)` trains only share I, from 0, of N.
        distributed: Whether to join other hosts that run the same study.
        test: False reports validation data, and scores no test data.
        values: A finished study's folder, whose tuned values are taken in place of trials.
        progress: False prints nothing.
        tensorboard: Whether to write event files into `tensorboard/`. It needs that extra.
        callback: A function that gets each `Event`, in this process.
    """
    return execute(_order(study, out, options))


def estimate(study: Study, out: Where | None = None, **options: Unpack[RunOptions]) -> Estimate:
    """Check a study, and time a little of it. Nothing is written.

    Args:
        study, out, options: As for `run`.

    Returns:
        The most `runs`, how many are `left`, their `seconds`, and by setting the `detectable`
        difference.
    """
    with session(_order(study, out, options)) as checked:
        return checked.estimate()


def score(
    folder: Where,
    tests: Mapping[str, Any] | None = None,
    *,
    corruptions: bool = False,
    study: Study | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> report.Results:
    """Add test sets to a finished study. Runs without stored weights are trained again.

    Args:
        folder: The study's folder.
        tests, corruptions: As for a `Study`. Those that the folder has stay.
        study: The study as it was run. Needed unless `regulax run` or `regulax ablate` ran it.
        workers: 0 works in this process. By default there is one per core or GPU.
        progress: False prints nothing.
    """
    from regulax.cli.studies import study_of

    earlier, path = report.read(folder), place(folder).resolve()
    manifest = earlier.manifest
    if not (earlier.finished and manifest.tested):
        lack = "is unfinished" if manifest.tested else "has scored no test data (--no-test)"
        raise InputError(f"The study in {folder} {lack}, and only a whole table can be scored.")
    given = study_of(path, study)
    dataclasses.replace(given, tests=(tests := tests or {}))  # a check of the new ones
    stored = {**manifest.added, **({CORRUPTED: {}} if corruptions else {})}
    given = dataclasses.replace(given.with_tests(stored).with_tests(tests), seeds=manifest.seeds)
    for setting, own in zip(manifest.settings, given.settings, strict=False):
        had = {test.name for test in setting.further_tests}
        for name in sorted(had - given.tests_of(own).keys()):
            raise InputError(f"The test set {name!r} was no path, so it must be given again.")
    for name, test in tests.items():
        stored[name] = _with_paths(stored.get(name, {}), given.by_data(test))
    added = {name: paths for name, paths in stored.items() if paths or name == CORRUPTED}
    options = Options(workers=workers, progress=progress, keep="all", values=str(path))
    order = Order(given, options, folder, added=added, only_scores=True)
    with session(order) as checked, checked.scores_added():
        refresh(results := report.read(folder))
    return results


def _with_paths(stored: dict[str, str], sources: Mapping[str, Any]) -> dict[str, str]:
    """Only a path can be found again by a later command, from any folder."""
    paths = {n: str(own) for n, own in sources.items() if isinstance(own, str | Path)}
    kept = {name: path for name, path in stored.items() if name not in sources}
    return kept | {name: str(found_place(path) or path) for name, path in paths.items()}


def finalize(
    folder: Where,
    out: Where,
    arm: str | None = None,
    *,
    onnx: bool = False,
    setting: str | None = None,
    study: Study | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Classifier | Regressor:
    """Train one arm of a finished study on every labelled example, and write it as a model.

    The model has no test score of its own. Its `origin["estimate"]` names the score of the study
    that stands in for one. It is returned as `load` would give it.

    Args:
        folder: The study's folder, which is only read.
        out: A new or empty folder, or that of an earlier model, for `model.safetensors` and
            `model.json`.
        arm: By default the recommended one.
        onnx: Whether to write `model.onnx` too. It needs the extra `onnx`.
        setting: Needed where the study has several.
        study: The study as it was run. Needed unless `regulax run` or `regulax ablate` ran it.
        workers: 0 trains in this process. By default a worker process does.
        progress: False prints nothing.
    """
    # Only the command line can say which study the options of a stored command stand for.
    from regulax.cli.studies import study_of

    if not isinstance(study, Study | None):
        raise InputError(f"Expected an rx.Study, not {type(study).__name__}.")
    options = Options(workers=workers, progress=progress)
    source = final.Source(Folder(folder), setting, arm)
    return final.finalize(source, lambda: study_of(folder, study), out, onnx, options)


def execute(order: Order, announce: Callable[[Estimate], None] | None = None) -> report.Results:
    if order.options.distributed:
        hosts.join()
    if not hosts.is_leader():
        follow(order)
        return report.read(order.folder.path)
    with hosts.leading(), session(order) as checked:
        if announce:
            announce(checked.estimate())
        with checked.carried_out():
            results = report.Results(order.folder)
            if results.finished or not order.options.shard:
                refresh(results)
    return results


def _order(study: Study, out: Where | None, options: RunOptions) -> Order:
    if not isinstance(study, Study):
        raise InputError(f"Expected an rx.Study, not {type(study).__name__}.")
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise unknown("option", name, RunOptions.__annotations__)
    is_script = hasattr(sys.modules["__main__"], "__file__")
    command = f"python {Path(sys.argv[0]).name}" if is_script else Order.command
    given: dict[str, Any] = {**options}
    if not callable(callback := given.pop("callback", None)) and callback is not None:
        raise InputError("callback must be a function of one event.")
    if isinstance(values := given.get("values"), os.PathLike | Remote):
        given["values"] = str(values)
    return Order(study, Options(**given), out, command, callback=callback)
