"""What `regulax inspect` says about a data set, as JSON and for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from regulax.data.dataset import Dataset
from regulax.data.spec import Data
from regulax.data.splits import caveats, split, split_notes
from regulax.errors import InputError
from regulax.wording import counted, listed

_MOST_LINES = 10


def summarize(dataset: Dataset, data: Data) -> dict[str, Any]:
    """Data that cannot be split is still described, since that is when a user needs to look."""
    try:
        parts, problem = vars(split(dataset, data, seed=0)), None
        notes = [*split_notes(dataset, data), *caveats(dataset, data)]
    except InputError as error:
        parts, problem, notes = {}, str(error), []
    findings = dataset.findings
    return {
        "name": data.name,
        "classes": list(dataset.classes),
        "shape": list(dataset.shape),
        "dtype": dataset.inputs.dtype.name,
        "counts": dataset.counts,
        "fingerprint": dataset.fingerprint,
        "split": {name: len(part) for name, part in parts.items()},
        "folds": data.folds,
        "problem": problem,
        "sizes": [{"height": h, "width": w, "count": n} for h, w, n in findings.sizes],
        "left_out": int(dataset.left_out.sum()),
        "duplicates": findings.copies,
        "near_copies": findings.near_copies,
        "conflicts": [copies for copies in findings.copies if len(set(copies.values())) > 1],
        "skipped": findings.skipped,
        "notes": [*dataset.notes, *notes],
    }


def render(summary: dict[str, Any]) -> Iterator[RenderableType]:
    """Users' names go into `Text`, where brackets are no markup."""
    shape = " x ".join(map(str, summary["shape"]))
    kind = f"images of {shape}" if summary["sizes"] else f"vectors of {shape} features"
    classes = counted(len(summary["classes"]), "class", "classes")
    yield Text(f"{summary['name']}: {classes}, {kind}, {summary['dtype']}", "bold")
    if summary["sizes"]:
        sizes = (f"{s['height']} x {s['width']} ({s['count']:,})" for s in summary["sizes"])
        yield Text(f"Sizes on disk: {listed(sizes, 4)}")
    yield Text(f"Fingerprint: {summary['fingerprint']}")
    yield _counts_table(summary["classes"], summary["counts"])
    if summary["problem"]:
        yield Text(summary["problem"], "bold red")
    else:
        parts = ", ".join(f"{number:,} {name}" for name, number in summary["split"].items())
        who = f"The first of {summary['folds']} folds" if summary["folds"] else "A run"
        yield Text(f"{who} would use: {parts}.")
    yield from map(Text, summary["notes"])
    yield from _section("Skipped", [f"{path}: {why}" for path, why in summary["skipped"].items()])
    yield from _section("Duplicates", [listed(copies, 4) for copies in summary["duplicates"]])
    yield from _section("Near copies", [listed(copies, 4) for copies in summary["near_copies"]])
    yield from _section(
        "Conflicting labels",
        [
            listed((f"{place} ({name})" for place, name in copies.items()), 4)
            for copies in summary["conflicts"]
        ],
    )


def _counts_table(classes: list[str], counts: dict[str, dict[str, int]]) -> Table:
    table = Table(box=None, padding=(0, 2), pad_edge=False, show_footer=True)
    table.add_column("class", "on disk", overflow="fold")
    for name, numbers in counts.items():
        table.add_column(name, f"{sum(numbers.values()):,}", justify="right")
    for name in classes:
        table.add_row(Text(name), *(f"{numbers[name]:,}" for numbers in counts.values()))
    return table


def _section(title: str, lines: list[str]) -> Iterator[Text]:
    if lines:
        yield Text(f"\n{title} ({len(lines):,})", "bold")
        yield from (Text(f"  {line}") for line in lines[:_MOST_LINES])
    if len(lines) > _MOST_LINES:
        yield Text(f"  and {len(lines) - _MOST_LINES:,} more, which --json lists")
