"""`rx.run`, `rx.estimate` and `rx.finalize`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from regulax import report
from regulax.deploy import final
from regulax.errors import InputError, unknown
from regulax.execution import hosts
from regulax.execution.estimate import Estimate
from regulax.execution.jobs import Options
from regulax.execution.session import Order, follow, session
from regulax.store.folder import Folder
from regulax.study.study import Study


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
    values: str | Path | None
    progress: bool


def run(
    study: Study, out: str | Path | None = None, **options: Unpack[RunOptions]
) -> report.Results:
    """Train and score what is missing from a study's folder, and write its table and report.

    Args:
        study: What to run.
        out: The folder. By default `runs/<name>`.
        workers: Processes that train. By default one per core or GPU; 0 trains in this process.
        threads: Of a CPU worker; by default 1.
        strategy: "steps" calls each step from Python, "scan" compiles whole epochs, and "pack"
            also vectorizes runs. By default, "auto" takes what suits the platform and the model.
        pack_size: The most runs in one program. By default what fits, up to 64.
        mesh: How many devices runs are spread over, and how many each batch is.
        stream: Whether to read batches from disk. By default, if the data is large.
        checkpoint_seconds: Time between the checkpoints of a run; by default 300.
        keep: Whose weights to keep: each arm's "best" seed (the default), "all" or "none".
        shard: `(I, N)` trains only share I, from 0, of N.
        distributed: Whether to join other hosts that run the same study.
        test: False reports validation data, and scores no test data.
        values: A finished study's folder, whose tuned values are taken in place of trials.
        progress: False prints nothing.
    """
    return execute(_order(study, out, options))


def estimate(
    study: Study, out: str | Path | None = None, **options: Unpack[RunOptions]
) -> Estimate:
    """Check a study, and time a little of it. Nothing is written.

    Args:
        study, out, options: As for `run`.

    Returns:
        The most `runs`, how many are `left`, their `seconds`, and by setting the `detectable`
        difference.
    """
    with session(_order(study, out, options)) as checked:
        return checked.estimate()


def finalize(
    folder: str | Path,
    out: str | Path,
    arm: str | None = None,
    *,
    onnx: bool = False,
    setting: str | None = None,
    study: Study | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Any:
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
    return final.finalize(source, lambda: study_of(Path(folder), study), out, onnx, options)


def execute(order: Order, announce: Callable[[Estimate], None] | None = None) -> report.Results:
    if order.options.distributed:
        hosts.join()
    if not hosts.is_leader():
        follow(order)
        return report.read(order.folder.path)
    with session(order) as checked:
        if announce:
            announce(checked.estimate())
        with checked.carried_out():
            results = report.read(order.folder.path)
            if results.finished or not order.options.shard:
                report.write(results)
    return results


def _order(study: Study, out: str | Path | None, options: RunOptions) -> Order:
    if not isinstance(study, Study):
        raise InputError(f"Expected an rx.Study, not {type(study).__name__}.")
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise unknown("option", name, RunOptions.__annotations__)
    is_script = hasattr(sys.modules["__main__"], "__file__")
    command = f"python {Path(sys.argv[0]).name}" if is_script else Order.command
    return Order(study, Options(**options), out, command)  # type: ignore[arg-type]
