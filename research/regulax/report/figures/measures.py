"""Figures of measures and of what methods log, where their shape says how to draw them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import ArmResults
from regulax.report.figures.scales import whole_numbers
from regulax.report.figures.sheet import BLUE, Cell, Key, Sheet, lettering
from regulax.report.formats.escape import slug
from regulax.store.record import BOUNDARY, Record

_SHORT = 12  # the most entries of a vector that can be followed as lines
Runs = list[tuple[Record, np.ndarray]]


def measures(analysis: Analysis) -> Iterator[Sheet]:
    found: dict[str, dict[ArmResults, Runs]] = defaultdict(lambda: defaultdict(list))
    for arm in analysis.setting.arms:
        for record in arm.ok.values():
            logged = {name: column for name, column in record.history.items() if "/" in name}
            for name, values in _arrays(record.measures | logged):
                found[name][arm].append((record, values))
    found.pop(BOUNDARY, None)
    histograms = [name[:-7] for name in found if name.endswith("/counts")]
    edges = {f"{n}/counts": found.pop(f"{n}/edges") for n in histograms if _is_binned(found, n)}
    for number, (title, arms) in enumerate(found.items(), 1):
        name = f"measure-{number}-{slug(title)}".rstrip("-")
        if title in edges:
            yield _histograms(name, title.removesuffix("/counts"), arms, edges[title])
            continue
        runs = [run for own in arms.values() for run in own]
        ranks = {values.ndim for _, values in runs}
        per_epoch = all(v.shape[:1] == (len(r.history.get("epoch", [])),) for r, v in runs)
        is_short = all(values.size <= _SHORT * len(values) for _, values in runs if values.ndim)
        if ranks == {0}:
            yield _scalars(name, title, arms)
        elif ranks == {1} or (ranks == {2} and per_epoch and is_short):
            yield _lines(name, title, arms, per_epoch)


def _arrays(stored: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in stored.items():
        try:
            values = np.asarray(value, float)
        except (TypeError, ValueError):  # ragged, or not numbers
            continue
        if np.isfinite(values).any():
            yield name, np.where(np.isfinite(values), values, np.nan)


def _is_binned(found: dict[str, dict[ArmResults, Runs]], name: str) -> bool:
    counts, edges = (
        [
            (record.id, values.shape)
            for runs in found.get(key, {}).values()
            for record, values in runs
        ]
        for key in (f"{name}/counts", f"{name}/edges")
    )
    return edges == [(run, (shape[0] + 1,) if len(shape) == 1 else None) for run, shape in counts]


def _histograms(
    name: str, title: str, counts: dict[ArmResults, Runs], edges: dict[ArmResults, Runs]
) -> Sheet:
    sheet = Sheet(name, title, "An outline per seed.", len(counts))
    panels = [sheet.panel(arm.label, title, "share (%)") for arm in counts]
    for axes, arm in zip(panels, counts, strict=True):
        for (_, heights), (_, bins) in zip(counts[arm], edges[arm], strict=True):
            axes.stairs(100 * heights / (heights.sum() or 1), bins, color=BLUE, lw=0.9, alpha=0.6)
    top = max(axes.get_ylim()[1] for axes in panels)
    for axes in panels:
        axes.set_ylim(0, top)
    return sheet


def _scalars(name: str, title: str, arms: dict[ArmResults, Runs]) -> Sheet:
    labels = [lettering(arm.label, 28) for arm in arms]
    cell = Cell(5, 0.9 + 0.25 * len(arms), 0.2 + 0.07 * max(map(len, labels)))
    sheet = Sheet(name, title, "A point per seed.", 1, cell=cell)
    axes = sheet.panel(title)
    points = [(float(v), y) for y, runs in enumerate(arms.values()) for _, v in runs]
    axes.plot(*zip(*points, strict=True), "o", color=BLUE, alpha=0.6)
    axes.set_yticks(range(len(arms)), labels)
    axes.set_ylim(len(arms) - 0.4, -0.6)
    return sheet


def _lines(name: str, title: str, arms: dict[ArmResults, Runs], per_epoch: bool) -> Sheet:
    arrays = [values for runs in arms.values() for _, values in runs]
    entries = max(values[0].size for values in arrays)
    colours = [to_hex(c) for c in colormaps["viridis"](np.linspace(0, 0.85, entries))]
    keys = [Key(f"[{index}]", colour) for index, colour in enumerate(colours)] * (entries > 1)
    sheet = Sheet(name, title, "A line per seed.", len(arms), keys)
    limits = [(0, extreme(values)) for values in arrays for extreme in (np.nanmin, np.nanmax)]
    for arm, runs in arms.items():
        axes = sheet.panel(arm.label, "epoch" if per_epoch else "index", title)
        for record, values in runs:
            x = record.history["epoch"] if per_epoch else range(len(values))
            axes.set_prop_cycle(color=colours if keys else [BLUE])
            axes.plot(x, values, lw=0.9, alpha=0.75, marker="." if len(values) == 1 else "")
        axes.update_datalim(limits, updatex=False)
        whole_numbers(axes)
        axes.yaxis.set_major_formatter("{x:g}")
    return sheet
