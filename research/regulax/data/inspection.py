"""What `regulax inspect` shows of a data set: as JSON, in the terminal and on a contact sheet."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from regulax.data.dataset import Dataset
from regulax.data.examples import TRAIN
from regulax.data.spec import Data
from regulax.data.splits import caveats, split, split_notes
from regulax.errors import InputError
from regulax.wording import counted, listed

Augment = Callable[[np.ndarray, int], np.ndarray]

_MOST_LINES, _MOST_COLUMNS = 10, 100
_MIN_ROWS, _MAX_ROWS = 8, 40
_CELL, _GAP, _CAPTION_WIDTH = 96, 4, 170
_PAPER = (235, 235, 235)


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
        "folds": data.fold_count,
        "problem": problem,
        "sizes": [{"height": h, "width": w, "count": n} for h, w, n in findings.sizes],
        "left_out": int(dataset.left_out.sum()),
        "duplicates": findings.copies,
        "near_copies": findings.near_copies,
        "conflicts": [copies for copies in findings.copies if len(set(copies.values())) > 1],
        "skipped": findings.skipped,
        "notes": [*dataset.notes, *notes],
        "task": "classification" if dataset.classes else "regression",
        "target": _target(dataset),
        "columns": _columns(dataset),
    }


def _target(dataset: Dataset) -> dict[str, Any]:
    found, values = {"name": dataset.preprocessing.get("target")}, dataset.labels.astype(float)
    if dataset.classes:
        return found
    spread = {"least": values.min(), "mean": values.mean(), "most": values.max()}
    return found | spread | {"deviation": values.std()}


def _columns(dataset: Dataset) -> list[dict[str, Any]]:
    features = {column.name: column for column in reversed(dataset.columns)}
    return [
        {
            "name": name,
            "kind": kind,
            "used": name in features,
            "distinct": features[name].distinct if name in features else None,
            "missing": features[name].missing if name in features else None,
            "gives_target_away": name in dataset.findings.giveaways,
        }
        for name, kind in dataset.findings.kinds.items()
    ]


def render(summary: dict[str, Any]) -> Iterator[RenderableType]:
    """Users' names go into `Text`, where brackets are no markup."""
    shape = " x ".join(map(str, summary["shape"]))
    kind = f"images of {shape}" if summary["sizes"] else f"vectors of {shape} features"
    kind, target = f"{kind}, {summary['dtype']}", summary["target"]
    if columns := summary["columns"]:
        kind = f"{sum(own['used'] for own in columns):,} of {counted(len(columns), 'column')} used"
    task = (
        counted(len(summary["classes"]), "class", "classes") if summary["classes"] else "regression"
    )
    yield Text(f"{summary['name']}: {task}, {kind}", "bold")
    if summary["sizes"]:
        sizes = (f"{s['height']} x {s['width']} ({s['count']:,})" for s in summary["sizes"])
        yield Text(f"Sizes on disk: {listed(sizes, 4)}")
    yield Text(f"Fingerprint: {summary['fingerprint']}")
    if columns:
        yield from (_columns_table(columns), Text())
    if summary["classes"]:
        yield _counts_table(summary["classes"], summary["counts"])
    else:
        yield Text(
            "The target lies from {least:,.6g} to {most:,.6g}, with a mean of {mean:,.6g} and a "
            "standard deviation of {deviation:,.6g}.".format(**target)
        )
    if summary["problem"]:
        yield Text(summary["problem"], "bold red")
    else:
        parts = ", ".join(f"{number:,} {name}" for name, number in summary["split"].items())
        who = f"The first of {summary['folds']} folds" if summary["folds"] else "A run"
        yield Text(f"{who} would use: {parts}.")
    yield from map(Text, summary["notes"])
    conflicts = [[f"{p} ({name})" for p, name in own.items()] for own in summary["conflicts"]]
    sections = {
        "Skipped": [f"{path}: {why}" for path, why in summary["skipped"].items()],
        "Duplicates": [listed(copies, 4) for copies in summary["duplicates"]],
        "Near copies": [listed(copies, 4) for copies in summary["near_copies"]],
        "Conflicting labels": [listed(copies, 4) for copies in conflicts],
    }
    for title, lines in sections.items():
        if lines:
            yield Text(f"\n{title} ({len(lines):,})", "bold")
            yield from (Text(f"  {line}") for line in lines[:_MOST_LINES])
        if len(lines) > _MOST_LINES:
            yield Text(f"  and {len(lines) - _MOST_LINES:,} more, which --json lists")


def _columns_table(columns: list[dict[str, Any]]) -> Table:
    table = Table(box=None, padding=(0, 2), pad_edge=False, caption_justify="left")
    table.add_column("column", overflow="fold")
    table.add_column("kind")
    for heading in ("distinct", "missing"):
        table.add_column(heading, justify="right")
    for own in columns[:_MOST_COLUMNS]:
        kind = own["kind"] + ", gives the target away" * own["gives_target_away"]
        counts = (f"{own[key]:,}" if own[key] else "" for key in ("distinct", "missing"))
        table.add_row(Text(own["name"]), kind, *counts, style=None if own["used"] else "dim")
    if len(columns) > _MOST_COLUMNS:
        table.caption = f"and {len(columns) - _MOST_COLUMNS:,} more, which --json lists"
    return table


def _counts_table(classes: list[str], counts: dict[str, dict[str, int]]) -> Table:
    table = Table(box=None, padding=(0, 2), pad_edge=False, show_footer=True)
    table.add_column("class", "on disk", overflow="fold")
    for name, numbers in counts.items():
        table.add_column(name, f"{sum(numbers.values()):,}", justify="right")
    for name in classes:
        table.add_row(Text(name), *(f"{numbers[name]:,}" for numbers in counts.values()))
    return table


def sheet_examples(dataset: Dataset) -> tuple[np.ndarray, list[str]]:
    """Training images in [0, 1] and their classes: as many of each class as fill a sheet."""
    if not dataset.is_image:
        raise InputError("A contact sheet shows images, but this data holds feature vectors.")
    usable = (dataset.origins == TRAIN) & ~dataset.left_out
    strata = range(min(max(len(dataset.classes), 1), _MAX_ROWS))
    each = -(-_MIN_ROWS // len(strata))
    rows = np.concatenate([np.flatnonzero(usable & (dataset.strata == i))[:each] for i in strata])
    images = np.asarray(dataset.inputs[rows] * dataset.scale, np.float32)
    return images, [
        dataset.classes[n] if dataset.classes else f"{n:g}" for n in dataset.labels[rows]
    ]


def contact_sheet(
    images: np.ndarray, captions: Sequence[str], augment: Augment, variants: int = 7
) -> Image.Image:
    """A row per image: its caption, itself, and `variants` forms from `augment(images, seed)`."""
    columns = [images, *(np.asarray(augment(images, seed)) for seed in range(variants))]
    peak = float(images.max())
    gain = 1 / peak if 0 < peak < 0.5 else 1  # dim images would all look black
    zoom = _CELL / max(images.shape[1:3])
    height, width = (max(1, round(side * zoom)) for side in images.shape[1:3])
    across, down = width + _GAP, max(height, 14) + _GAP
    size = (_CAPTION_WIDTH + len(columns) * across, _GAP + len(images) * down)
    sheet = Image.new("RGB", size, _PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    resampling = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BILINEAR
    for row, caption in enumerate(captions):
        top = _GAP + row * down
        pen.text((2 * _GAP, top + max(0, height // 2 - 8)), caption[:22], "black", font)
        for number, column in enumerate(columns):
            shown = column[row, ..., :3] if column.shape[-1] >= 3 else column[row, ..., 0]
            pixels = np.rint((shown * gain).clip(0, 1) * 255).astype(np.uint8)
            cell = Image.fromarray(pixels).resize((width, height), resampling)
            sheet.paste(cell, (_CAPTION_WIDTH + number * across, top))
    return sheet
