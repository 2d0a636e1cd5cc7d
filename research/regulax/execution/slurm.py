"""A study as Slurm job arrays: trials, then reported runs, then the report."""

import dataclasses
import importlib.util
import shlex
import signal
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regulax import places
from regulax.config.base import Config, hyper
from regulax.errors import InputError
from regulax.execution import signals, slurm_queue
from regulax.execution.jobs import Options
from regulax.execution.session import Order, session
from regulax.execution.sources import snapshot
from regulax.wording import listed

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
        from submitit import JobEnvironment

        # submitit's handler would requeue before the runs are saved.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        job = JobEnvironment()
        earlier = len(places.read(job.paths.stderr) or b"")  # a requeued task adds to its log
        try:
            with signals.raising():
                self.execute(self.order)
        except signals.Interrupted:
            log = (places.read(job.paths.stderr) or b"")[earlier:].decode(errors="replace")
            slurm_queue.requeue(job.job_id, signal.SIGUSR2 in signals.received, log)
            raise SystemExit(130) from None


def submit(order: Order, asked: Slurm, execute: Callable[[Order], Any]) -> dict[str, str]:
    """Check the study here, then queue its stages. Returns the job of each."""
    if importlib.util.find_spec("submitit") is None:
        raise InputError("Slurm needs an extra: in the checkout, pip install '.[slurm]'.")
    options = order.options
    if options.shard or options.distributed:
        raise InputError("--slurm divides the study itself: drop --shard and --distributed.")
    checking = Options(workers=0, test=options.test, values=options.values)
    if queued := slurm_queue.jobs(home := slurm_queue.home_of(order.folder)):
        raise InputError(
            f"The queue still has jobs of {order.folder.path}: {listed(queued)}. Wait for them, or "
            "use `regulax cancel`."
        )
    with session(dataclasses.replace(order, options=checking)) as checked:
        if checked.problems:
            raise InputError(f"Nothing was submitted. {checked.problems[0]}")
        home /= uuid.uuid4().hex[:8]
        try:
            with checked.announced() as (trials, reported):
                snapshot(home / "code")
                stages = {"trials": trials, "runs": reported, "report": 1}
                return _queued(stages, order, asked, execute, home)
        except BaseException:
            slurm_queue.cancel(home)
            raise


def _queued(
    stages: dict[str, int], order: Order, asked: Slurm, execute: Callable[[Order], Any], home: Path
) -> dict[str, str]:
    import submitit

    options, out = order.options, order.folder.path.resolve()
    submitted: dict[str, str] = {}
    for stage, runs in stages.items():
        if not (count := min(asked.jobs, runs)):
            continue
        executor = submitit.SlurmExecutor(home / "logs")
        after = {"dependency": f"afterany:{[*submitted.values()][-1]}"} if submitted else {}
        executor.update_parameters(**_parameters(asked, stage, home / "code", after))
        shards = [None] if stage == "report" else [(index, count) for index in range(count)]
        staged = dataclasses.replace(order, out=out, trials_only=stage == "trials")
        sharded = (dataclasses.replace(options, shard=shard) for shard in shards)
        tasks = [_Task(execute, dataclasses.replace(staged, options=one)) for one in sharded]
        try:
            submitted[stage] = executor.submit_array(tasks)[0].job_id.partition("_")[0]
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the {stage}, so nothing is queued: {error}") from None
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
