"""Figures that compare arms: the forest plot, interactions and sweeps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from regulax.analysis.contrasts import Analysis, factorial_blocks
from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.report.figures.scales import Scale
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
    axis,
    lettering,
)
from regulax.report.wording import Units
from regulax.stats.paired import Contrast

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
            units = Units.of(setting)
            unit = f"{units.if_fraction('points of ') or 'change in '}{setting.split} "
            yield forest(name, title, rows, units, unit + setting.metric.title)[0]


def forest(
    name: str,
    title: str,
    rows: dict[str, Contrast],
    units: Units,
    unit: str,
    more: Sequence[Key] = (),
) -> tuple[Sheet, Axes, np.ndarray]:
    """Also its panel and the heights of its rows, for marks that have `more` keys."""
    sign = min(contrast.sign for contrast in rows.values())
    labels = [lettering(label, 22, 4) for label in rows]
    heights = np.array([0.12 + 0.125 * len(label.split("\n")) for label in labels])
    places = heights.cumsum() - heights / 2
    left = 0.2 + 0.07 * max(len(line) for label in labels for line in label.split("\n"))
    cell = Cell(left + 3.2, 1.0 + heights.sum(), left)
    better, worse = (">", "<")[::sign]  # each points the way that its arms lie
    known = {"better": Key("better", BLUE, better), "worse": Key("worse", RED, worse)}
    known["incomplete"] = Key("lost runs", GREY, "x")
    looks = [known.get(contrast.outcome, _UNCLEAR) for contrast in rows.values()]
    keys = [key for key in (*known.values(), _UNCLEAR) if key in looks]
    if any(contrast.interval for contrast in rows.values()):
        keys.append(Key("95% interval", GREY, width=1.6))
    caption = "Intervals are for one comparison each; colours follow the adjusted verdict."
    sheet = Sheet(name, title, caption, 1, [*keys, *more], cell)
    unit += " (lower is better)" * (sign < 0)
    axes, factor = sheet.panel(title, unit), units.factor
    axes.axvline(0, color=INK, lw=0.8)
    for y, contrast, look in zip(places, rows.values(), looks, strict=True):
        if interval := contrast.interval:
            ends = [factor * interval.low, factor * interval.high]
            axes.plot(ends, [y, y], c=look.colour, lw=1.6, solid_capstyle="butt")
        axes.plot(factor * contrast.mean, y, marker=look.marker, color=look.colour, ms=6)
    axes.set_yticks(places, labels, linespacing=1)
    axes.set_ylim(heights.sum() + 0.05, -0.05)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return sheet, axes, places


def interactions(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    pairs = [e.factors for e in analysis.effects if len(e.factors) == 2 and e.contrast.by_seed]
    if not pairs:
        return
    keys = [Key("second factor off", GREY, "o"), Key("second factor on", BLUE, "s")]
    caption = "Means over seeds and the other factors. Parallel lines mean that the effects add up."
    sheet = Sheet("interactions", "Interactions", caption, len(pairs), keys)
    panels = []
    for first, second in pairs:
        blocks = factorial_blocks(setting, (first, second))
        scores = {arm: arm.scores(setting.split) for block in blocks for arm in block.values()}
        seeds = set.intersection(*map(set, scores.values()))
        means = {
            arm: Units.of(setting).factor * np.mean([setting.score(own[seed]) for seed in seeds])
            for arm, own in scores.items()
        }
        axes = sheet.panel(f"{first} \N{MULTIPLICATION SIGN} {second}", first, axis(setting))
        for key, on in zip(keys, (False, True), strict=True):
            y = [np.mean([means[block[x, on]] for block in blocks]) for x in (False, True)]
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
    along, lines = _sweep_lines(arms)
    scale = Scale([arm.entry.levels[along] for line in lines.values() for arm in line])
    if len(lines) > len(MARKERS):  # too many to tell apart: a panel each
        panels = {label: [Key(label, BLUE, "o")] for label in lines}
        keys, cell = [], Cell()
    else:
        panels = {"": list(map(Key, lines, PALETTE, MARKERS))}
        keys, cell = [key for key in panels[""] if key.label], Cell(5, 3, top=0.15)
    reference = Units.of(setting).factor * setting.values(setting.reference)
    if is_outside := len(reference) and setting.reference not in arms:
        keys.append(Key(setting.reference.label, GREY, width=1))
    if any(arm.lost for arm in arms):
        keys.append(Key("lost runs", INK, "x"))
    caption = "Lines join the means; faint points are single seeds."
    sheet = Sheet("sweep", f"Sweep of {along}", caption, len(panels), keys, cell)
    scores = Units.of(setting).factor * np.concatenate([setting.values(arm) for arm in arms])
    for title, looks in panels.items():
        axes = sheet.panel(title, along, axis(setting))
        axes.update_datalim([(0, scores.min()), (0, scores.max())], updatex=False)
        for look in looks:
            places = {arm: scale.at[arm.entry.levels[along]] for arm in lines[look.label]}
            _sweep_line(axes, setting, places, look)
        if is_outside:
            axes.axhline(reference.mean(), color=GREY, lw=1)
        scale.label(axes)
    yield sheet


def _sweep_lines(arms: list[ArmResults]) -> tuple[str, dict[str, list[ArmResults]]]:
    """The key with the most values, and the arms for each combination of the other keys."""
    pairs = dict.fromkeys(pair for arm in arms for pair in arm.entry.levels.items())
    ((along, _),) = Counter(key for key, _ in pairs).most_common(1)
    lines = defaultdict(list)
    for arm in arms:
        if along in arm.entry.levels:
            rest = [f"{key} = {value}" for key, value in arm.entry.levels.items() if key != along]
            lines[", ".join(rest)].append(arm)
    return along, lines


def _sweep_line(
    axes: Axes, setting: SettingResults, places: dict[ArmResults, float], look: Key
) -> None:
    arms = sorted(places, key=lambda arm: places[arm])
    x = np.array([places[arm] for arm in arms])
    scores = [Units.of(setting).factor * setting.values(arm) for arm in arms]
    means = np.array([own.mean() for own in scores])
    each = np.repeat(x, [len(own) for own in scores])
    axes.plot(each, np.concatenate(scores), ".", color=look.colour, alpha=0.35, mew=0, ms=6)
    axes.plot(x, means, color=look.colour, marker=look.marker)
    lost = [bool(arm.lost) for arm in arms]
    axes.plot(x[lost], means[lost], "x", color=INK, ms=9)
