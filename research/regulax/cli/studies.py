"""`regulax ablate` and `regulax run`."""

from typing import Annotated

import typer
from typer import Option

from regulax.cli.launch import Launch, launching
from regulax.cli.options import (
    Classes,
    Color,
    Copies,
    Fit,
    Folds,
    Groups,
    ImageSize,
    Source,
    Validation,
    names,
    size,
)


@launching
def ablate(
    launch: Launch,
    source: Source,
    methods: Annotated[
        str | None, Option(metavar="A,B", help="By default, eight that fit the data.")
    ] = None,
    design: Annotated[str, Option(help="add-one, leave-one-out or factorial.")] = "add-one",
    model: Annotated[
        str | None, Option(help="mlp, cnn, scene-cnn, resnet20, ... By default, as the data needs.")
    ] = None,
    image_size: ImageSize = None,
    fit: Fit = "stretch",
    color: Color = None,
    classes: Classes = None,
    groups: Groups = None,
    copies: Copies = "separate",
    validation: Validation = None,
    folds: Folds = None,
    per_class: Annotated[int | None, Option(help="Training plus validation, per class.")] = None,
    label_noise: Annotated[float, Option(help="The fraction of labels made wrong.")] = 0.0,
) -> None:
    """Tune and compare regularizers on a data set, with no study file."""
    from regulax.data import Data
    from regulax.data.splits import FOLDS
    from regulax.store.folder import Folder
    from regulax.study.automatic import ablation
    from regulax.study.study import Study

    data = Data(
        source,
        image_size=size(image_size),
        fit=fit,
        color=color,
        classes=names(classes),
        groups=groups,
        copies=copies,
        validation=validation,
        folds=folds or 0,
        per_class=per_class,
        label_noise=label_noise,
    )
    trials = Study.trials if launch.trials is None else launch.trials
    replicates = launch.seeds or FOLDS
    if launch.values:  # they hold only for the folds that they were chosen in
        replicates = len(Folder(launch.values).read_manifest().settings[0].folds)
    study = ablation(
        data,
        methods=names(methods),
        design=design,
        model=model,
        progress=True,
        trials=trials,
        refit=launch.refit,
        folds=replicates if folds is None and launch.search != "shared" else 0,
    )
    launch.start(study, announce=True)


@launching
def run(
    launch: Launch,
    file: Annotated[str, typer.Argument(metavar="STUDY.py", help="Or STUDY.py:VARIABLE.")],
) -> None:
    """Run the `study` in a Python file. Finished runs are reused."""
    from regulax.study.files import read_study

    launch.start(read_study(file))
