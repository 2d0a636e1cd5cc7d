"""`regulax ablate`, `run` and `rerun`."""

import dataclasses
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from regulax.cli.launch import DEFINING, Launch
from regulax.cli.options import DataOptions, StudyFolder, names, with_groups
from regulax.errors import InputError
from regulax.places import Where, place

if TYPE_CHECKING:
    from regulax.study.study import Study


@with_groups
def ablate(
    launch: Launch,
    given: DataOptions,
    methods: Annotated[
        str | None, Option(metavar="A,B", help="By default, up to eight that fit the data.")
    ] = None,
    design: Annotated[str, Option(help="add-one, leave-one-out or factorial.")] = "add-one",
    model: Annotated[
        str | None,
        Option(
            help="dinov2-small, hf:OWNER/NAME or a folder; from scratch, mlp, cnn, resnet20, ... "
            "By default, dinov2-small for photos."
        ),
    ] = None,
    train: Annotated[
        str | None,
        Option(metavar="head|N|all", help="Of a pretrained model: also its last N blocks, or all."),
    ] = None,
    per_class: Annotated[int | None, Option(help="Training plus validation, per class.")] = None,
    label_noise: Annotated[float, Option(help="The fraction of labels made wrong.")] = 0.0,
) -> "Study":
    """Tune and compare regularizers on a data set, with no study file."""
    from regulax.data.splits import FOLDS
    from regulax.store.folder import Folder
    from regulax.study.automatic import ablation
    from regulax.study.study import Study

    data = given.data(per_class=per_class, label_noise=label_noise)
    trials = Study.trials if launch.trials is None else launch.trials
    replicates, pretrained = launch.seeds or FOLDS, True
    if launch.values:  # they hold only for the folds and the model that they were chosen in
        stored = Folder(launch.values).read_manifest().settings[0]
        replicates, pretrained = len(stored.folds), stored.model.get("class") == "Pretrained"
    return ablation(
        data,
        methods=names(methods),
        design=design,
        model=model,
        train=int(train) if train and train.isdecimal() else train,
        pretrained=pretrained,
        progress=True,
        trials=trials,
        refit=launch.refit,
        folds=replicates if given.folds is None and launch.search != "shared" else 0,
    )


@with_groups
def run(
    launch: Launch,
    file: Annotated[str, typer.Argument(metavar="STUDY.py", help="Or STUDY.py:VARIABLE.")],
) -> "Study":
    """Run the `study` in a Python file. Finished runs are reused."""
    from regulax.study.files import read_study

    return read_study(file)


@with_groups
def rerun(launch: Launch, folder: StudyFolder) -> None:
    """Train a table again with its chosen values, and compare. It runs the table's study file."""
    from regulax.store.folder import Folder

    if launch.values:
        raise InputError("rerun takes the table's own values: drop --values, or use `run`.")
    manifest = Folder(folder).read_manifest()
    if (first := manifest.invocation) is None:
        raise InputError(
            f"{folder} was made by {manifest.command!r}, and only `run` and `ablate` can be "
            "repeated. Give its study this folder as --values, or as rx.run(study, values=...)."
        )
    print(f"Repeating {manifest.command!r}.", file=sys.stderr)
    unsaid = [name for name in DEFINING if getattr(launch, name) == getattr(Launch, name)]
    kept = {name: value for name, value in first.options.items() if name in unsaid}
    own = {name: value for name, value in first.options.items() if name not in vars(launch)}
    out = launch.out or f"runs/{place(folder).resolve().name}-rerun"
    kept["set"] = [*(first.options.get("set") or ()), *(launch.set or ())] or None
    tuned = {key for s in manifest.settings for arm in s.arms for key in arm.ranges}
    for path in (text.partition("=")[0].strip() for text in launch.set or ()):
        if path.rpartition(".")[2] in {key.rpartition(".")[2] for key in tuned}:
            raise InputError(f"rerun takes the table's own values, and it tuned {path}. Use `run`.")
    again = dataclasses.replace(launch, **kept, out=out, values=folder)
    again.start(ablate if first.command == "ablate" else run, own)


def study_of(folder: Where, given: "Study | None") -> "Study":
    """The study behind a table, or else the given one, under the options of the table's command."""
    from regulax.store.folder import Folder

    manifest = Folder(folder).read_manifest()
    if (first := manifest.invocation) is None:
        if given is None:
            raise InputError(
                f"{folder} was made by {manifest.command!r}, and no code is stored with it. Pass "
                "its study: --study FILE, or study= in Python."
            )
        return given
    launch = Launch(**{n: v for n, v in first.options.items() if n in DEFINING}, values=str(folder))
    own = {name: value for name, value in first.options.items() if name not in vars(launch)}
    command = ablate if first.command == "ablate" else run
    try:
        return launch._adjusted(given or command(launch, **own))
    except InputError as error:
        raise InputError(
            f"{error} The study was made by {manifest.command!r}: go to the folder where that ran, "
            "or pass the study with --study FILE."
        ) from error
