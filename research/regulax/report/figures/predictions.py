"""Figures of what the trained models predict."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from regulax.analysis.contrasts import Analysis
from regulax.analysis.predictions import once_each, values_of
from regulax.report.figures.sheet import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    PALETTE,
    RED,
    Cell,
    Key,
    Sheet,
    lettering,
)
from regulax.store.record import BOUNDARY, Scores

_MOST_CLASSES = 20
_MOST_NUMBERED = 10
_MOST_POINTS = 1500


def reliability(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    points = {arm: _calibration(list(arm.scores(setting.split).values())) for arm in setting.arms}
    arms = [arm for arm in setting.arms if len(points[arm])]
    if not arms:
        return
    looks = zip(setting.featured, (RED, BLUE), "so", strict=False)
    keys = {arm: Key(arm.label, colour, marker) for arm, colour, marker in looks if arm in arms}
    others = [Key("other arms", "#b9bec5", width=1)] if len(arms) > len(keys) else []
    caption = (
        f"{setting.split.capitalize()} predictions of all seeds, in bins of confidence. "
        "Below the diagonal, a model is too sure of itself."
    )
    cell = Cell(3.6, 3.2, top=0.12)
    sheet = Sheet("reliability", "Reliability", caption, 1, [*keys.values(), *others], cell)
    axes = sheet.panel("", "confidence (%)", "accuracy (%)")
    axes.plot([0, 100], [0, 100], "--", color=GREY, lw=0.8)
    for arm in arms:
        if key := keys.get(arm):
            axes.plot(*100 * points[arm].T, color=key.colour, marker=key.marker, zorder=3)
        else:
            axes.plot(*100 * points[arm].T, color=others[0].colour, lw=0.7)
    axes.set(xlim=(0, 102), ylim=(-2, 102))
    yield sheet


def _calibration(runs: list[Scores], bins: int = 10) -> np.ndarray:
    """[bin, (confidence, accuracy)], pooled over runs; a bin too thin to trust joins the next."""
    rows = np.array(sorted((b for run in runs for b in run.reliability), key=lambda b: b[1]))
    if not len(rows):
        return rows
    least = min(20, rows[:, 0].sum() / 2)
    pools: list[list[np.ndarray]] = [[]]
    for row in rows:
        pool = pools[-1]
        if (
            pool
            and sum(r[0] for r in pool) >= least
            and int(bins * row[1]) > int(bins * pool[-1][1])
        ):
            pools.append([])
        pools[-1].append(row)
    return np.array([np.average(np.array(p)[:, 1:], 0, np.array(p)[:, 0]) for p in pools])


def confusion(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    classes = setting.entry.classes
    runs = {arm: list(arm.scores(setting.split).values()) for arm in setting.featured}
    runs = {
        arm: own for arm, own in runs.items() if all(_has_confusion(s, len(classes)) for s in own)
    }
    if not (runs and classes):
        return
    shown = _most_confused(next(iter(runs.values())), len(classes))
    labels = [lettering(classes[index], 16) for index in shown]
    longest = max(map(len, labels))
    margin, side = 0.35 + 0.062 * longest, max(1.8, min(0.27 * len(shown), 3.0))
    is_upright = longest * 0.065 * len(shown) < side
    below = 0.45 if is_upright else margin
    cell = Cell(side + margin + 0.14, side + below + 0.42, margin, below)
    caption = f"Percent of each class's {setting.split} examples, over all seeds; darker is more."
    if len(shown) > _MOST_NUMBERED:
        caption += " Shares under 10% carry no number."
    if len(shown) < len(classes):
        caption += f" These are the {len(shown)} most confused of {len(classes):,} classes."
    sheet = Sheet("confusion", "Confusion", caption, len(runs), cell=cell)
    for arm, own in runs.items():
        axes = sheet.panel(arm.label, "predicted", "true")
        _matrix(axes, _shares(own, shown))
        axes.set_xticks(range(len(shown)), labels, rotation=0 if is_upright else 90, size=7.5)
        axes.set_yticks(range(len(shown)), labels, size=7.5)
    yield sheet


def _has_confusion(scores: Scores, classes: int) -> bool:
    mistakes = scores.count - sum(scores.class_correct)
    return len(scores.class_counts) == classes and mistakes == sum(c[2] for c in scores.confusion)


def _most_confused(runs: list[Scores], classes: int) -> list[int]:
    if classes <= _MOST_CLASSES:
        return list(range(classes))
    pairs: Counter[tuple[int, int]] = Counter()
    for true, predicted, count in (cell for run in runs for cell in run.confusion):
        pairs[true, predicted] += count
    ranked = [index for pair, _ in pairs.most_common() for index in pair]
    return sorted(list(dict.fromkeys([*ranked, *range(classes)]))[:_MOST_CLASSES])


def _shares(runs: list[Scores], shown: list[int]) -> np.ndarray:
    place = {index: position for position, index in enumerate(shown)}
    counts = np.diag(np.sum([run.class_correct for run in runs], axis=0)[shown])
    for true, predicted, count in (cell for run in runs for cell in run.confusion):
        if true in place and predicted in place:
            counts[place[true], place[predicted]] += count
    return 100 * counts / np.sum([run.class_counts for run in runs], axis=0)[shown, None].clip(1)


def _matrix(axes: Axes, shares: np.ndarray) -> None:
    # The root makes a few percent of mistakes visible beside the diagonal.
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=10, aspect="auto", interpolation="none")
    axes.grid(False)
    axes.spines[:].set_visible(False)
    for row, column in np.argwhere(shares >= (0.5 if len(shares) <= _MOST_NUMBERED else 9.5)):
        share = shares[row, column]
        size = 7 if len(shares) <= 15 else 5.5
        colour = "white" if share > 36 else INK
        axes.text(column, row, f"{share:.0f}", ha="center", va="center", size=size, color=colour)


def values(analysis: Analysis) -> Iterator[Sheet]:
    setting, points = analysis.setting, {}
    for arm in setting.featured:
        runs = [
            arm.scores(setting.split)[seed]
            for _, seed in once_each(setting, [(arm, s) for s in arm.ok])
        ]
        if all("label" in scores.predictions for scores in runs):
            points[arm] = np.hstack([values_of(scores) for scores in runs])
    if not points:
        return
    every = -(-max(own.shape[1] for own in points.values()) // _MOST_POINTS)
    caption = (
        f"A point for each {setting.split} example"
        if every == 1
        else f"One {setting.split} example in {every}"
    )
    caption += ". On the diagonal, a prediction is exact."
    sheet = Sheet("values", "Predicted against true", caption, len(points), cell=Cell(3.1, 3.0))
    both = np.hstack([*points.values()])
    ends = np.array([both.min(), both.max()]) + np.ptp(both) * np.array([-0.03, 0.03])
    for arm, own in points.items():
        axes = sheet.panel(arm.label, f"true {setting.entry.target or 'value'}", "predicted")
        axes.plot(ends, ends, "--", color=GREY, lw=0.8)
        axes.plot(*own[:, ::every], ".", color=BLUE, alpha=0.35, mew=0, ms=4.5)
        axes.set(xlim=ends, ylim=ends)
    yield sheet


def boundaries(analysis: Analysis) -> Iterator[Sheet]:
    setting, plane = analysis.setting, analysis.setting.entry.plane
    records = {
        arm: record
        for arm in setting.arms
        for record in list(arm.ok.values())[:1]
        if BOUNDARY in record.measures
    }
    if plane is None or not records:
        return
    keys = [
        Key(name, PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)])
        for index, name in enumerate(setting.entry.classes)
    ]
    caption = "Each arm's first seed that ended well. Stronger colour means a surer prediction."
    cell = Cell(2.6, 2.5, left=0.14, bottom=0.1)
    sheet = Sheet("boundaries", "Decision boundaries", caption, len(records), keys[:14], cell)
    points, labels = np.reshape(plane.points, (-1, 2)), np.array(plane.labels)
    left, right, bottom, top = plane.extent
    for arm, record in records.items():
        grid = np.asarray(record.measures[BOUNDARY], float)
        grid = np.nan_to_num(grid[-1] if grid.ndim == 4 else grid)  # the last, if taken per epoch
        rows, columns, classes = grid.shape
        colours = np.array([to_rgb(PALETTE[index % len(PALETTE)]) for index in range(classes)])
        ranked = np.sort(grid, axis=-1)
        lead = ranked[..., -1:] - ranked[..., -2:-1]
        # The extent names the centres of the outer cells; imshow wants their edges.
        dx, dy = (right - left) / (columns - 1) / 2, (top - bottom) / (rows - 1) / 2
        axes = sheet.panel(arm.label)
        axes.imshow(
            (1 - 0.4 * lead * (1 - colours[grid.argmax(-1)])).clip(0, 1),
            extent=(left - dx, right + dx, bottom - dy, top + dy),
            origin="lower",
            aspect="auto",
            interpolation="bilinear",
        )
        for index, key in enumerate(keys):
            own = points[labels == index]
            axes.plot(*own.T, key.marker, color=key.colour, ms=3, mec="white", mew=0.3)
        axes.set(xlim=(left, right), ylim=(bottom, top))
        axes.set_axis_off()
    yield sheet
