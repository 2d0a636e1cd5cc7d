"""Arguments that several commands take."""

import re
from pathlib import Path
from typing import Annotated

import typer

from regulax.errors import InputError

DataSource = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A path, a name under $REGULAX_DATA, a built-in or tfds:NAME."
    ),
]
ImageSize = Annotated[
    str | None,
    typer.Option(metavar="N|HxW", help="By default the images' own size, if that is small."),
]
Fit = Annotated[str, typer.Option(help="How images get that size: stretch, crop or pad.")]
Color = Annotated[
    str | None,
    typer.Option(help="grey, rgb, or bands for four channels. By default, as the images are."),
]
Classes = Annotated[str | None, typer.Option(metavar="A,B", help="Keep only these classes.")]
Groups = Annotated[
    str | None,
    typer.Option(help="What a split keeps together: a regular expression on paths, or a key."),
]
Copies = Annotated[
    str, typer.Option(help="separate: no near copy flatters a score. keep: own splits stay whole.")
]
Validation = Annotated[
    float | None,
    typer.Option(help="The fraction held out per seed. By default the data's own, or 0.2."),
]
Folds = Annotated[
    int | None,
    typer.Option(
        metavar="K",
        help="Test every example once, in K replicates; 0 is one split. Small data gets 5.",
    ),
]
StudyFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a study.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def size(text: str | None) -> tuple[int, int] | None:
    if text is not None and text.strip().isdecimal():
        return int(text), int(text)
    return pair(text, "--image-size", "32 or 32x48")


def pair(text: str | None, option: str, example: str) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)[x,/](\d+)", text.strip().lower())):
        raise InputError(f"{option} takes a value such as {example}, not {text!r}.")
    return int(match[1]), int(match[2])
