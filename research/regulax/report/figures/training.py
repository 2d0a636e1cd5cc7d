"""Figures of how arms were trained and tuned."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import ArmResults
from regulax.config.forms import Form
from regulax.report.figures.scales import Kind, Scale, whole_numbers
from regulax.report.figures.sheet import BLUE, GREY, INK, RED, Key, Sheet, axis
from regulax.report.wording import Units, level
from regulax.store.manifest import Level
from regulax.store.record import Record

_SPLITS = {"train": Key("training", BLUE), "validation": Key("validation", RED)}
_CHOSEN_EPOCH = Key("chosen epoch", INK, "o")
_FAR = 1e20  # off every chart, and still a number that can be drawn


def curves(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    arms = [
        arm for arm in setting.arms if any(r.history.get("epoch") for r in arm.records.values())
    ]
    records = [record for arm in arms for record in arm.records.values()]
    loss = next(own for own in setting.metrics if own.name == "loss")
    for name, metric in ((setting.usual.name, setting.plain_metric), ("loss", loss)):
        field, units = metric.name, Units.of(setting, metric)
        unit, factor = metric.title + units.if_fraction(" (%)"), units.factor
        columns = {
            f"{split}_{field}": key
            for split, key in _SPLITS.items()
            if any(record.history.get(f"{split}_{field}") for record in records)
        }
        if not (columns and setting.shows(metric)):
            continue
        title = "loss" if field == "loss" else metric.title
        title = f"{title[0].upper()}{title[1:]} during training"
        caption = "A line per seed, in evaluation mode and without penalties."
        keys = [*columns.values(), _CHOSEN_EPOCH]
        sheet = Sheet(f"curves-{name}", title, caption, len(arms), keys)
        last = max(epoch for record in records for epoch in record.history.get("epoch", []))
        limits = _limits(records, list(columns), factor)
        for arm in arms:
            axes = sheet.panel(arm.label, "epoch", unit)
            _curves(axes, arm, columns, factor, limits[1])
            axes.set(xlim=(0, 1.03 * last), ylim=limits)
            whole_numbers(axes)
        yield sheet


def _curves(axes: Axes, arm: ArmResults, columns: dict[str, Key], factor: int, top: float) -> None:
    chosen = {}  # on the validation curve where there is one
    for column, key in columns.items():
        x: list[float] = []
        y: list[float] = []
        for seed, record in arm.records.items():
            if values := record.history.get(column):
                # One line with gaps between the seeds draws faster than a line each.
                x += [*record.history["epoch"], np.nan]
                y += [*values, np.nan]
                if record.status == "ok":
                    value = np.interp(record.chosen_epoch, record.history["epoch"], values)
                    chosen[seed] = (record.chosen_epoch, min(factor * value, top))
        dot = "." if len(x) <= 2 * len(arm.records) else ""  # a single epoch makes no line
        axes.plot(x, factor * np.minimum(y, _FAR), c=key.colour, lw=0.8, alpha=0.75, marker=dot)
    points = np.reshape([*chosen.values()], (-1, 2))
    axes.plot(*points.T, "o", color=INK, mec="white", mew=0.5, clip_on=False)


def _limits(records: list[Record], columns: list[str], factor: int) -> tuple[float, float]:
    """One range for all panels, which an exploding loss may leave."""
    records = [record for record in records if record.status == "ok"] or records
    values = factor * np.array([v for r in records for c in columns for v in r.history.get(c, [])])
    values = values[abs(values) < _FAR]
    if not len(values):
        return 0, factor
    low, high = values.min(), values.max()
    if factor == 1:
        high = min(high, 3 * abs(np.quantile(values, 0.9)))
    margin = 0.05 * (high - low) or 0.05 * factor
    return low - margin, high + margin


def sensitivity(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    panels = [
        (arm, key)
        for arm in setting.arms
        for key in arm.entry.ranges
        if any(key in trial.values and trial.score is not None for trial in arm.entry.trials)
    ]
    if not panels:
        return
    keys = [Key("trial", BLUE, "o"), Key("chosen value", RED, width=1.2)]
    if any(trial.score is None for arm, _ in panels for trial in arm.entry.trials):
        keys.append(Key("no score", GREY, "x"))
    caption = "A point per trial. An arm's other tuned values change from point to point too."
    if any(arm.entry.ranges[key].by_seed for arm, key in panels):
        caption += " Faint lines are the other replicates' choices."
    sheet = Sheet("sensitivity", "Sensitivity to tuned values", caption, len(panels), keys)
    unit, factor = axis(setting, "validation"), Units.of(setting).factor
    for arm, key in panels:
        title = f"{arm.name} (at the edge)" if arm.entry.ranges[key].at_edge else arm.name
        _trials(sheet.panel(title, key, unit), arm, key, factor)
    yield sheet


def _trials(axes: Axes, arm: ArmResults, key: str, factor: int) -> None:
    tuned = arm.entry.ranges[key]

    def place(form: Form) -> Level:
        return form if isinstance(form, Level) else level(form)

    trials = [(place(own.values[key]), own.score) for own in arm.entry.trials if key in own.values]
    chosen = [place(own) for own in (tuned.chosen, *tuned.by_seed.values()) if own is not None]
    kinds: dict[str, Kind] = {"LogUniform": "log", "Uniform": "linear"}
    kind = kinds.get(tuned.range.get("class")) if tuned.range else "log"
    scale = Scale([value for value, _ in trials] + chosen, kind)
    scored = [(scale.at[value], factor * score) for value, score in trials if score is not None]
    axes.plot(*zip(*scored, strict=True), "o", color=BLUE, alpha=0.6, mew=0)
    frame = axes.get_xaxis_transform()
    if lost := [scale.at[value] for value, score in trials if score is None]:
        axes.plot(lost, [0] * len(lost), "x", color=GREY, ms=6, transform=frame, clip_on=False)
    for value in dict.fromkeys(chosen):
        alpha = 1 if value == chosen[0] else 0.3
        axes.plot(
            [scale.at[value]] * 2, [0, 1], c=RED, lw=1.2, alpha=alpha, transform=frame, zorder=1
        )
    axes.margins(0.07, 0.1)
    scale.label(axes)
