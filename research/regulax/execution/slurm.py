"""A study as Slurm job arrays: trials, then reported runs, then the report."""

import dataclasses
import shlex
import shutil
import signal
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regulax.config.base import Config, hyper
from regulax.errors import InputError
from regulax.execution import signals
from regulax.execution.jobs import Options
from regulax.execution.session import Order, session
from regulax.execution.sources import neighbours_by_value, snapshot

_REQUEUES = 1000
_WARNING_SECONDS = 120


class Slurm(Config):
    """What each task asks for. Real clusters often cap an array near 1,000 tasks."""

    jobs: int = hyper(8, at_least=1, at_most=1000)
    partition: str | None = None
    gpus: int = hyper(0, at_least=0)
    cpus: int = hyper(1, at_least=1)
    memory: str | None = None
    minutes: int = hyper(240, at_least=1)
    sbatch: dict[str, str] | None = None


@dataclass(frozen=True)
class _Task:
    execute: Callable[[Order], Any]
    order: Order

    def __call__(self) -> None:
        # submitit's handler would requeue at once; the runs have to be saved first.
        requeue: Any = signal.signal(signal.SIGUSR2, signals.stop_now)
        signal.signal(signal.SIGTERM, signals.stop_now)
        try:
            self.execute(self.order)
        except signals.Interrupted:
            # SIGTERM alone is `scancel`, or a preemption that Slurm requeues by itself.
            if signal.SIGUSR2 in signals.received:
                requeue(signal.SIGUSR2)
            raise SystemExit(130) from None

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def submit(order: Order, asked: Slurm, execute: Callable[[Order], Any]) -> dict[str, str]:
    """Check the study here, then queue its stages. Returns the job of each."""
    try:
        import submitit
    except ImportError:
        raise InputError("Slurm needs an extra: in the checkout, pip install '.[slurm]'.") from None
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs Slurm's sbatch, which is not on the PATH.")
    options, out = order.options, order.folder.path.resolve()
    if options.shard or options.distributed:
        raise InputError("--slurm divides the study itself: drop --shard and --distributed.")
    checking = Options(workers=0, test=options.test, values=options.values)
    with session(dataclasses.replace(order, options=checking)) as checked:
        if checked.problems:
            raise InputError(f"Nothing was submitted. {checked.problems[0]}")
        trials, reported = checked.announce()
    home = order.folder.private / "slurm" / uuid.uuid4().hex[:8]
    snapshot(home / "code")
    stages = {"trials": min(asked.jobs, trials), "runs": min(asked.jobs, reported), "report": 1}
    submitted: dict[str, str] = {}
    for stage, count in stages.items():
        if not count:
            continue
        executor = submitit.SlurmExecutor(home / "logs", max_num_timeout=_REQUEUES)
        after = {"dependency": f"afterany:{[*submitted.values()][-1]}"} if submitted else {}
        executor.update_parameters(**_parameters(asked, stage, home / "code", after))
        shards = [None] if stage == "report" else [(index, count) for index in range(count)]
        staged = dataclasses.replace(order, out=out, trials_only=stage == "trials")
        sharded = (dataclasses.replace(options, shard=shard) for shard in shards)
        tasks = [_Task(execute, dataclasses.replace(staged, options=one)) for one in sharded]
        try:
            with neighbours_by_value():
                submitted[stage] = executor.submit_array(tasks)[0].job_id.partition("_")[0]
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the {stage}: {error}") from None
    return submitted


def _parameters(asked: Slurm, stage: str, code: Path, after: dict[str, str]) -> dict[str, Any]:
    # The snapshot comes first on the path, and the working folder is not on it.
    path = f"{shlex.quote(str(code))}${{PYTHONPATH:+:$PYTHONPATH}}"
    parameters = {
        "job_name": f"regulax-{stage}",
        "time": asked.minutes,
        "signal_delay_s": min(_WARNING_SECONDS, 15 * asked.minutes),
        "partition": asked.partition,
        "cpus_per_task": asked.cpus,
        "gres": f"gpu:{asked.gpus}" if asked.gpus else None,
        "mem": asked.memory,
        "array_parallelism": asked.jobs,
        "setup": [f"export PYTHONSAFEPATH=1 PYTHONPATH={path}"],
        "additional_parameters": {"requeue": True, **(asked.sbatch or {}), **after},
    }
    return {name: value for name, value in parameters.items() if value is not None}
