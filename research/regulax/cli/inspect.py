"""`regulax inspect`: what would be trained on, and what was skipped."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regulax.errors import InputError

if TYPE_CHECKING:
    from regulax.data import Dataset

Source = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A path, a name under $REGULAX_DATA, a built-in or tfds:NAME."
    ),
]
ImageSize = Annotated[
    str | None,
    typer.Option(metavar="N|HxW", help="By default the images' own size, up to 64 pixels."),
]
Fit = Annotated[str, typer.Option(help="How images get that size: stretch, crop or pad.")]
Color = Annotated[str | None, typer.Option(help="grey or rgb. By default, as the images are.")]
Classes = Annotated[str | None, typer.Option(metavar="A,B", help="Keep only these classes.")]
Groups = Annotated[
    str | None,
    typer.Option(help="What a split keeps together: a regular expression on paths, or a key."),
]


def inspect(
    source: Source,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
    image_size: ImageSize = None,
    fit: Fit = "stretch",
    color: Color = None,
    classes: Classes = None,
    groups: Groups = None,
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Write examples beside their augmented forms."),
    ] = None,
    augment: Annotated[
        str, typer.Option(metavar="A,B", help="The methods that the sheet shows.")
    ] = "flip,affine",
) -> None:
    """Show classes, counts, sizes, skipped files, duplicates and conflicting labels."""
    from rich.console import Console

    from regulax.data import DEFAULT_MAX_SIDE, Data, load
    from regulax.data.summary import render, summarize

    data = Data(
        source,
        image_size=_size(image_size),
        fit=fit,
        color=color,
        classes=None if classes is None else _names(classes),
        groups=groups,
    )
    dataset = load(data, max_side=DEFAULT_MAX_SIDE, progress=True)
    if sheet:
        _write_sheet(sheet, dataset, _names(augment))
    summary = summarize(dataset, data)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    console = Console(soft_wrap=True)
    for part in render(summary):
        console.print(part)
    if sheet:
        print(f"\nWrote {sheet}")


def _write_sheet(path: Path, dataset: "Dataset", methods: list[str]) -> None:
    from regulax.data.sheet import contact_sheet, sheet_examples
    from regulax.regularizers.preview import augmenter

    picture = contact_sheet(*sheet_examples(dataset), augmenter(methods))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write the sheet to {path}: {error}") from None


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:[x,](\d+))?", text.strip().lower())):
        raise InputError(f"--image-size takes a side such as 32, or 32x48, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])
