"""Figures that compare arms: the forest plot, interactions and sweeps."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from regulax.report.analysis import Analysis
from regulax.report.contrasts import Contrast, factorial_blocks
from regulax.report.evidence import Arm, Setting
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
    log_scale,
)
from regulax.report.wording import level
from regulax.store.manifest import Level

_LOOKS = {
    "better": Key("better", BLUE, ">"),
    "worse": Key("worse", RED, "<"),
    "incomplete": Key("lost runs", GREY, "x"),
}
_UNCLEAR = Key("not shown to differ", GREY, "o")


def forests(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    arms = {arm.label: contrast for arm, contrast in analysis.differences.items()}
    effects = {effect.name: effect.contrast for effect in analysis.effects}
    for name, title, rows in (
        ("forest", f"Difference from {setting.reference.name}", arms),
        ("effects", "Main effects and interactions", effects),
    ):
        if any(contrast.by_seed for contrast in rows.values()):
            yield _forest(name, title, rows, setting)


def _forest(name: str, title: str, rows: dict[str, Contrast], setting: Setting) -> Sheet:
    labels = [lettering(label, 28, 2) for label in rows]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    pitch = 0.3 if any("\n" in label for label in labels) else 0.25
    left = 0.2 + 0.07 * longest
    cell = Cell(max(5.0, left + 3.4), 0.9 + pitch * max(len(rows), 2), left)
    looks = [_LOOKS.get(contrast.outcome, _UNCLEAR) for contrast in rows.values()]
    keys = [key for key in (*_LOOKS.values(), _UNCLEAR) if key in looks]
    if any(contrast.seeds for contrast in rows.values()):
        keys.append(Key("95% over seeds", GREY, width=4))
    if any(contrast.joint for contrast in rows.values()):
        keys.append(Key("95% joint", GREY, width=1.2))
    caption = "Intervals are for one comparison each; colours follow the adjusted verdict."
    sheet = Sheet(name, title, caption, 1, keys, cell)
    axes = sheet.panel(title, f"points of {setting.split} {setting.metric}")
    axes.axvline(0, color=INK, lw=0.8)
    for y, (contrast, look) in enumerate(zip(rows.values(), looks, strict=True)):
        for interval, width, alpha in ((contrast.joint, 1.2, 1), (contrast.seeds, 5, 0.45)):
            if interval:
                ends = [100 * interval.low, 100 * interval.high]
                axes.plot(ends, [y, y], c=look.colour, lw=width, alpha=alpha, solid_capstyle="butt")
        axes.plot(100 * contrast.mean, y, marker=look.marker, color=look.colour, ms=6)
    axes.set_yticks(range(len(rows)), labels, linespacing=1)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return sheet


def interactions(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    pairs = [e.factors for e in analysis.effects if len(e.factors) == 2 and e.contrast.by_seed]
    if not pairs:
        return
    keys = [Key("without the title's factor", GREY, "o"), Key("with it", BLUE, "s")]
    caption = "Means over seeds and the other factors. Parallel lines mean that the gains add up."
    sheet = Sheet("interactions", "Interactions", caption, len(pairs), keys)
    panels = []
    for first, second in pairs:
        blocks = factorial_blocks(setting, (first, second))
        scores = {arm: arm.scores(setting.split) for block in blocks for arm in block.values()}
        seeds = set.intersection(*map(set, scores.values()))
        means = {
            arm: np.mean([getattr(own[seed], setting.entry.metric) for seed in seeds])
            for arm, own in scores.items()
        }
        axes = sheet.panel(second, first, _unit(setting))
        for key, on in zip(keys, (False, True), strict=True):
            y = [100 * np.mean([means[block[x, on]] for block in blocks]) for x in (False, True)]
            axes.plot([0, 1], y, color=key.colour, marker=key.marker)
        axes.set_xticks([0, 1], ["off", "on"])
        axes.set_xlim(-0.25, 1.25)
        panels.append(axes)
    limits = [limit for axes in panels for limit in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(limits), max(limits))
    yield sheet


def sweeps(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    arms = [arm for arm in setting.arms if arm.entry.levels and arm.scores(setting.split)]
    if all(isinstance(value, bool) for arm in arms for value in arm.entry.levels.values()):
        return
    levels: dict[str, list[Level]] = defaultdict(list)
    for arm in arms:
        for key, value in arm.entry.levels.items():
            levels[key] += [value] * (value not in levels[key])
    along = max(levels, key=lambda key: len(levels[key]))
    lines: dict[str, list[Arm]] = defaultdict(list)
    for arm in arms:
        if along in arm.entry.levels:
            rest = [f"{k} = {v}" for k, v in arm.entry.levels.items() if k != along]
            lines[", ".join(rest)].append(arm)
    # More lines than can be told apart get a panel each.
    apart = len(lines) > len(MARKERS)
    looks = zip(
        lines,
        itertools.cycle(PALETTE[:1] if apart else PALETTE),
        itertools.cycle("o" if apart else MARKERS),
    )
    styles = [Key(*look) for look in looks]
    keys = [] if apart else [style for style in styles if style.label]
    outside = not setting.reference.entry.levels and len(setting.values(setting.reference))
    if outside:
        keys.append(Key(setting.reference.name, GREY, width=1))
    if any(arm.lost for arm in arms):
        keys.append(Key("lost runs", INK, "x"))
    caption = "Lines join the means; faint points are single seeds."
    cell = Cell() if apart else Cell(5, 3, top=0.15)
    sheet = Sheet("sweep", f"Sweep of {along}", caption, len(lines) if apart else 1, keys, cell)
    panels = [
        sheet.panel(label * apart, along, _unit(setting))
        for label in [*lines][: None if apart else 1]
    ]
    for axes, style in zip(itertools.cycle(panels), styles):
        _sweep_line(axes, setting, lines[style.label], along, places(levels[along]), style)
    scores = 100 * np.concatenate([setting.values(arm) for arm in setting.arms])
    for axes in panels:
        if outside:
            axes.axhline(100 * setting.values(setting.reference).mean(), color=GREY, lw=1)
        axes.update_datalim([(0, scores.min()), (0, scores.max())], updatex=False)
        axes.autoscale_view()
        label_places(axes, levels[along])
    yield sheet


def _sweep_line(
    axes: Axes, setting: Setting, arms: list[Arm], along: str, at: dict[Level, float], style: Key
) -> None:
    arms = sorted(arms, key=lambda arm: at[arm.entry.levels[along]])
    x = np.array([at[arm.entry.levels[along]] for arm in arms])
    scores = [100 * setting.values(arm) for arm in arms]
    means = np.array([own.mean() for own in scores])
    each = np.repeat(x, [len(own) for own in scores])
    axes.plot(each, np.concatenate(scores), ".", color=style.colour, alpha=0.35, mew=0, ms=6)
    axes.plot(x, means, color=style.colour, marker=style.marker)
    lost = [bool(arm.lost) for arm in arms]
    axes.plot(x[lost], means[lost], "x", color=INK, ms=9)


def places(values: Sequence[Level]) -> dict[Level, float]:
    """Where values stand on an axis: numbers at their value if a scale suits them, else in turn."""
    if _scale(values) == "steps":
        ordered = sorted(set(values)) if _numbers(values) else list(dict.fromkeys(values))
        return {value: index for index, value in enumerate(ordered)}
    return {value: float(value) for value in values}


def label_places(axes: Axes, values: Sequence[Level]) -> None:
    if _scale(values) == "log":
        log_scale(axes)
    elif _scale(values) == "steps":
        at = places(values)
        room = int(15 * axes.bbox.width / axes.figure.dpi / len(at))
        every = -(-6 // max(room, 1)) if _numbers(values) else 1
        labels = [lettering(level(value), max(room * every, 4), 1) for value in at]
        axes.set_xticks([*at.values()][::every], labels[::every])
        axes.set_xlim(-0.4, len(at) - 0.6)


def _numbers(values: Sequence[Level]) -> list[float]:
    numbers = [float(v) for v in values if not isinstance(v, bool | str)]
    return numbers if len(numbers) == len(values) else []


def _scale(values: Sequence[Level]) -> str:
    numbers = _numbers(values)
    if not numbers or not np.isfinite(numbers).all():
        return "steps"
    positive = [number for number in numbers if number > 0]
    if not positive or max(positive) < 16 * min(positive):
        return "linear"
    return "log" if len(positive) == len(numbers) else "steps"  # a logarithm has no place for 0


def _unit(setting: Setting) -> str:
    return f"{setting.split} {'balanced acc.' if setting.balanced else 'accuracy'} (%)"
