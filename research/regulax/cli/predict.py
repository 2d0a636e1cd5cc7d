"""`regulax predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from regulax.cli.options import StudyFolder


def predict(
    folder: StudyFolder,
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    arm: Annotated[str | None, typer.Option(help="By default the recommended one.")] = None,
    seed: Annotated[int | None, typer.Option(help="By default the best on validation.")] = None,
    setting: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    study: Annotated[
        str | None, typer.Option(metavar="STUDY.py", help="Where the model is your own class.")
    ] = None,
) -> None:
    """Classify images with a trained arm, and print CSV."""
    from regulax.deploy.classifier import load
    from regulax.report.formats.escape import spreadsheet
    from regulax.study.files import read_study

    source = read_study(study) if study else None
    classifier = load(folder, arm, seed=seed, setting=setting, study=source)
    table = classifier.classify(*images)
    print(f"Arm {classifier.arm!r}, seed {classifier.seed}", file=sys.stderr)
    for column in ("path", "class"):
        table[column] = table[column].map(spreadsheet)
    table.to_csv(sys.stdout, index=False, lineterminator="\n")
