"""What `ablate` and `run` share: their options, and what happens once there is a study."""

import dataclasses
import functools
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from regulax.cli.options import Text, names, pair, resumable
from regulax.places import place

if TYPE_CHECKING:
    from regulax.execution.jobs import Options
    from regulax.execution.session import Order
    from regulax.study.study import Study

Count = int | None
# These make a table what it is. The other options only say where and how it is computed.
DEFINING = ("seeds", "epochs", "trials", "search", "arms", "metric", "refit", "no_test", "set")


@dataclass(frozen=True)
class Launch:
    out: Annotated[
        Text, Option(metavar="DIR", help="By default runs/<name>. May be on gs:// or s3://.")
    ] = None
    seeds: Annotated[Count, Option(help="Reported runs per arm.")] = None
    epochs: Annotated[Count, Option(help="Epochs of every arm.")] = None
    trials: Annotated[Count, Option(help="Candidates per arm; 0 tunes nothing.")] = None
    search: Annotated[
        Text,
        Option(help="each: every seed tunes anew. shared: one search; the default where safe."),
    ] = None
    arms: Annotated[Text, Option(metavar="A,B", help="Only these, and the reference.")] = None
    metric: Annotated[Text, Option(help="Such as accuracy, auc, f1, log_loss, rmse or mae.")] = None
    refit: Annotated[bool, Option("--refit", help="Train reported runs on validation too.")] = False
    no_test: Annotated[bool, Option("--no-test", help="Report validation only.")] = False
    set: Annotated[
        list[str] | None,
        Option(metavar="PATH=VALUE", help="Override a field, as training.epochs=10. Repeatable."),
    ] = None
    tensorboard: Annotated[bool, Option("--tensorboard", help="Write event files.")] = False
    values: Annotated[
        Text, Option(metavar="DIR", help="Take that table's chosen values; tune nothing.")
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

    def start(self, command: Callable[..., "Study"], given: dict[str, Any]) -> None:
        """Carry out the study that `command` makes of its own options."""
        from rich.console import Console

        from regulax import api, report
        from regulax.execution import hosts
        from regulax.execution.session import Order, session
        from regulax.store.manifest import Invocation

        options, out = self._options(), self.out and place(self.out)
        if options.distributed and not (self.dry_run or self.slurm):
            hosts.join()  # it must precede any use of JAX, and making the study may be one
        study = self._adjusted(command(self, **given))
        defining = {name: getattr(self, name) for name in DEFINING}
        invocation = Invocation(command=command.__name__, options=given | defining)
        order = Order(study, options, out, shlex.join(["regulax", *sys.argv[1:]]), invocation)
        folder, described = order.folder.path, _described(study, self.values)
        if self.dry_run:
            with session(order) as checked:
                print(described, checked.estimate(), sep="\n")
            raise typer.Exit(1 if checked.problems else 0)
        if self.slurm:
            self._submit(order)
            return
        tell = functools.partial(print, described, sep="\n", file=sys.stderr)
        with resumable():
            # A study that the user has not written is first described.
            results = api.execute(order, tell if command.__name__ == "ablate" else None)
        if hosts.is_leader():
            Console().print(results)
            done = results.finished or not options.shard
            earlier = report.read(self.values) if self.values and done else None
            if earlier and earlier.manifest.tested == options.test:
                Console().print(report.compare(results, earlier))
            print(f"\nReport: {folder / 'report.html'}" if done else "\nOther shards are not done.")
        raise typer.Exit(1 if results.failures else 0)

    def _adjusted(self, study: "Study") -> "Study":
        from regulax.study.overrides import overridden

        study = overridden(study, self.set or ())
        given = {name: getattr(self, name) for name in ("seeds", "trials", "metric", "search")}
        changes = {name: value for name, value in given.items() if value is not None}
        if self.trials == 0:
            changes["recipe"] = False
        study = dataclasses.replace(study, refit=study.refit or self.refit, **changes)
        if self.arms is not None:
            study = study.only([self.arms] if self.arms in study.arms else names(self.arms) or [])
        return study if self.epochs is None else study.with_epochs(self.epochs)

    def _options(self) -> "Options":
        from regulax.execution.jobs import Options

        same = {name: vars(self)[name] for name in vars(self).keys() & Options.__annotations__}
        pairs: dict[str, Any] = {
            "mesh": pair(self.mesh, "--mesh", "2x4"),
            "shard": pair(self.shard, "--shard", "0/4"),
            "values": self.values and str(place(self.values).resolve()),
        }
        return Options(**same | pairs, test=not self.no_test)

    def _submit(self, order: "Order") -> None:
        from regulax.api import execute
        from regulax.execution.slurm import Slurm, submit

        pairs = (text.partition("=") for text in self.sbatch or ())
        needs = self.jobs, self.partition, self.gpus, self.cpus, self.memory, self.time
        asked = Slurm(*needs, {key.lstrip("-"): value for key, _, value in pairs})
        for stage, job in submit(order, asked, execute).items():
            print(f"Submitted {stage} as job {job}.")
        folder = shlex.quote(str(order.folder.path))
        print(f"Follow it with: regulax status {folder}\nEnd it with: regulax cancel {folder}")


def launching(command: Callable[..., "Study"]) -> Callable[..., None]:
    """A command that carries out the study that this one, which has `with_groups`, makes."""

    @functools.wraps(command)
    def start(**given: Any) -> None:
        launch = Launch(
            **{field.name: given.pop(field.name) for field in dataclasses.fields(Launch)}
        )
        launch.start(command, given)

    return start


def _described(study: "Study", values: Text) -> str:
    from regulax.config.forms import as_python

    lines = [f"Setting:  {s.data!r} with {as_python(s.model)}" for s in study.settings]
    training = study.training
    lines.append(f"Training: epochs={training.epochs}, batch_size={training.batch_size}")
    lines.append(f"          {training.optimizer!r}")
    arms = [*study.arms, *["recipe"] * study.recipe]
    lines.append(f"Arms:     {', '.join(arms[:40])}{', ...' * (len(arms) > 40)}")
    tuning = f"its values in {values}" if values else f"trials={study.trials} in each search"
    counts = (
        f"{s.data.fold_count} folds with a seed each, and a last run on all the data"
        if s.data.folds
        else f"seeds={len(study.seed_list)}"
        for s in study.settings
    )
    lines.append(f"Each arm: {', or '.join(dict.fromkeys(counts))}")
    lines.append(f"Tuning:   {tuning}, for arms with ranges")
    if study.refit:
        lines.append("Refit:    reported runs train on the validation examples too")
    return "\n".join(lines)
