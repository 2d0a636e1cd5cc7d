"""`regulax inspect`: what would be trained on, and what was skipped."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regulax.cli.options import DataOptions, names, with_groups
from regulax.errors import InputError

if TYPE_CHECKING:
    from regulax.data import Dataset


@with_groups
def inspect(
    given: DataOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Write examples beside their augmented forms."),
    ] = None,
    augment: Annotated[
        str, typer.Option(metavar="A,B", help="The methods that the sheet shows.")
    ] = "flip,affine",
) -> None:
    """Show classes, columns, counts, sizes, skipped files, duplicates and conflicting labels."""
    from rich.console import Console

    from regulax.data import DEFAULT_MAX_SIDE, load
    from regulax.data.inspection import render, summarize
    from regulax.data.splits import FOLDS, suits_folds

    data = given.data()
    dataset = load(data, max_side=DEFAULT_MAX_SIDE, progress=True)
    if sheet:
        _write_sheet(sheet, dataset, names(augment) or [])
    summary = summarize(dataset, data)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    console = Console(soft_wrap=True)
    for part in render(summary):
        console.print(part)
    if given.folds is None and suits_folds(dataset, data, FOLDS):
        print(f"\nOne split would test few examples, so `ablate` tests all, in {FOLDS} folds.")
    if sheet:
        print(f"\nWrote {sheet}")


def _write_sheet(path: Path, dataset: "Dataset", methods: list[str]) -> None:
    from regulax.data.inspection import contact_sheet, sheet_examples
    from regulax.regularizers.preview import augmenter

    picture = contact_sheet(*sheet_examples(dataset), augmenter(methods))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write the sheet to {path}: {error}") from None
