"""What `ablate` and `run` share: their options, and what happens once there is a study."""

import dataclasses
import functools
import inspect
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from regulax.cli.options import names, pair

if TYPE_CHECKING:
    from regulax.execution.options import Options
    from regulax.study.study import Study

Text = str | None
Count = int | None


@dataclass(frozen=True)
class Launch:
    out: Annotated[Path | None, Option(metavar="DIR", help="By default runs/<name>.")] = None
    seeds: Annotated[Count, Option(help="Reported runs per arm.")] = None
    epochs: Annotated[Count, Option(help="Epochs of every arm.")] = None
    trials: Annotated[Count, Option(help="Candidates per arm; 0 tunes nothing.")] = None
    search: Annotated[
        Text,
        Option(help="each: every seed tunes anew. shared: one search; the default where safe."),
    ] = None
    arms: Annotated[Text, Option(metavar="A,B", help="Only these, and the reference.")] = None
    metric: Annotated[Text, Option(help="accuracy or balanced_accuracy.")] = None
    refit: Annotated[bool, Option("--refit", help="Train reported runs on validation too.")] = False
    no_test: Annotated[bool, Option("--no-test", help="Report validation only.")] = False
    values: Annotated[
        Path | None, Option(metavar="DIR", help="Take that table's chosen values; tune nothing.")
    ] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study, and time it.")] = False
    keep: Annotated[str, Option(help="Weights: each arm's best seed, all, or none.")] = "best"
    workers: Annotated[Count, Option(help="By default one per core or GPU; 0 for none.")] = None
    threads: Annotated[int, Option(help="Threads of a CPU worker.")] = 1
    strategy: Annotated[str, Option(help="auto, steps, scan or pack.")] = "auto"
    pack_size: Annotated[Count, Option(help="The most runs in one program.")] = None
    mesh: Annotated[Text, Option(metavar="RxD", help="Devices for runs, and for a batch.")] = None
    stream: Annotated[bool | None, Option(help="Read data from disk. By default, if large.")] = None
    checkpoint_seconds: Annotated[float, Option(help="Time between a run's checkpoints.")] = 300
    shard: Annotated[Text, Option(metavar="I/N", help="Train share I, from 0, of N.")] = None
    distributed: Annotated[bool, Option("--distributed", help="Join the other hosts.")] = False
    slurm: Annotated[bool, Option("--slurm", help="Submit as Slurm job arrays.")] = False
    jobs: Annotated[int, Option(help="Slurm: tasks in each array.")] = 8
    partition: Annotated[Text, Option(help="Slurm: the partition.")] = None
    gpus: Annotated[int, Option(help="Slurm: GPUs per task.")] = 0
    cpus: Annotated[int, Option(help="Slurm: cores per task.")] = 1
    memory: Annotated[Text, Option(help="Slurm: memory per task, such as 16G.")] = None
    time: Annotated[int, Option(help="Slurm: minutes before a task saves and requeues.")] = 240
    sbatch: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Slurm: another option. Repeatable.")
    ] = None

    def start(self, study: "Study", announce: bool = False) -> None:
        from rich.console import Console

        from regulax import report
        from regulax.execution import api, hosts
        from regulax.execution.session import output_folder, session

        study, options = self._adjusted(study), self._options()
        folder, command = (
            output_folder(study, self.out).path,
            shlex.join(["regulax", *sys.argv[1:]]),
        )
        if self.dry_run:
            with session(study, folder, options) as checked:
                print(_described(study, self.values), checked.estimate(), sep="\n")
            raise typer.Exit(1 if checked.problems else 0)
        if self.slurm:
            self._submit(study, folder, options, command)
            return
        tell = (
            functools.partial(print, _described(study, self.values), sep="\n", file=sys.stderr)
            if announce
            else None
        )
        try:
            results = api.execute(study, folder, options, command, tell)
        except KeyboardInterrupt:
            print("Interrupted. The same command goes on from here.", file=sys.stderr)
            raise typer.Exit(130) from None
        if hosts.is_leader():
            Console().print(results)
            done = results.finished or not options.shard
            earlier = report.read(self.values) if self.values and done else None
            if earlier and earlier.manifest.tested == options.test:
                Console().print(report.compare(results, earlier))
            print(f"\nReport: {folder / 'report.html'}" if done else "\nOther shards are not done.")
        raise typer.Exit(1 if results.failures else 0)

    def _adjusted(self, study: "Study") -> "Study":
        given = {"seeds": self.seeds, "trials": self.trials, "metric": self.metric}
        given["search"] = self.search
        changes: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None
        }
        if self.trials == 0:
            changes["recipe"] = False
        study = dataclasses.replace(study, refit=study.refit or self.refit, **changes)
        if self.arms is not None:
            study = study.only([self.arms] if self.arms in study.arms else names(self.arms) or [])
        return study if self.epochs is None else study.with_epochs(self.epochs)

    def _options(self) -> "Options":
        from regulax.execution.options import Options

        same = {
            f.name: getattr(self, f.name)
            for f in dataclasses.fields(Options)
            if hasattr(self, f.name)
        }
        pairs: dict[str, Any] = {
            "mesh": pair(self.mesh, "--mesh", "2x4"),
            "shard": pair(self.shard, "--shard", "0/4"),
            "values": self.values and self.values.expanduser().resolve(),
        }
        return Options(**same | pairs, test=not self.no_test)

    def _submit(self, study: "Study", folder: Path, options: "Options", command: str) -> None:
        from regulax.execution.slurm import Slurm, submit

        extra = {
            k.lstrip("-"): v for k, _, v in (text.partition("=") for text in self.sbatch or ())
        }
        asked = Slurm(
            self.jobs, self.partition, self.gpus, self.cpus, self.memory, self.time, extra
        )
        for stage, job in submit(study, folder, options, asked, command).items():
            print(f"Submitted {stage} as job {job}.")
        print(f"Follow it with: {shlex.join(['regulax', 'status', str(folder)])}")


def launching(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command, whose first parameter is a `Launch`, the fields of one as options."""
    shared = inspect.signature(Launch).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        command(Launch(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*own, *shared.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


def _described(study: "Study", values: Path | None) -> str:
    from regulax.config.forms import as_python

    lines = [f"Setting:  {s.data!r} with {as_python(s.model)}" for s in study.settings]
    training = study.training
    lines.append(f"Training: epochs={training.epochs}, batch_size={training.batch_size}")
    lines.append(f"          {training.optimizer!r}")
    arms = [*study.arms, *["recipe"] * study.recipe]
    lines.append(f"Arms:     {', '.join(arms[:40])}{', ...' * (len(arms) > 40)}")
    tuning = f"its values in {values}" if values else f"trials={study.trials} in each search"
    counts = (
        f"{s.data.folds} folds with a seed each, and a last run on all the data"
        if s.data.folds
        else f"seeds={len(study.seed_list)}"
        for s in study.settings
    )
    lines.append(f"Each arm: {', or '.join(dict.fromkeys(counts))}")
    lines.append(f"Tuning:   {tuning}, for arms with ranges")
    return "\n".join(lines)
