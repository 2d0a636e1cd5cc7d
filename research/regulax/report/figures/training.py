"""Figures of how arms were trained and tuned."""

from collections.abc import Iterator

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from regulax.report.analysis import Analysis
from regulax.report.evidence import Arm
from regulax.report.figures.comparisons import label_places, places
from regulax.report.figures.sheet import BLUE, GREY, INK, RED, Key, Sheet, log_scale

_SPLITS = {"train": Key("training", BLUE), "validation": Key("validation", RED)}
_CHOSEN_EPOCH = Key("chosen epoch", INK, "o")


def curves(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    for name, field, unit, factor in (
        ("accuracy", setting.entry.metric, f"{setting.metric} (%)", 100),
        ("loss", "loss", "log loss", 1),
    ):
        columns = {f"{split}_{field}": key for split, key in _SPLITS.items()}
        present = {
            arm: {c for record in arm.records.values() for c in columns if record.history.get(c)}
            for arm in setting.arms
        }
        arms = [arm for arm in setting.arms if present[arm]]
        if not arms:
            continue
        keys = [key for column, key in columns.items() if any(column in present[a] for a in arms)]
        title = f"{field.replace('_', ' ').capitalize()} during training"
        caption = "A line per seed, in evaluation mode and without penalties."
        sheet = Sheet(f"curves-{name}", title, caption, len(arms), [*keys, _CHOSEN_EPOCH])
        low, high = _limits(arms, list(columns), factor)
        last = max(
            max(r.history.get("epoch", []), default=1) for a in arms for r in a.records.values()
        )
        for arm in arms:
            axes = sheet.panel(arm.label, "epoch", unit)
            _curves(axes, arm, columns, factor)
            axes.set(xlim=(0, 1.03 * last), ylim=(low, high))
            axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        yield sheet


def _curves(axes: Axes, arm: Arm, columns: dict[str, Key], factor: int) -> None:
    chosen = []
    for column, key in columns.items():
        records = [record for record in arm.records.values() if record.history.get(column)]
        if not records:
            continue
        # One line with gaps between the seeds draws faster than a line each.
        x = np.concatenate([[*record.history["epoch"], np.nan] for record in records])
        y = np.concatenate([[*record.history[column], np.nan] for record in records])
        dot = "." if any(len(record.history[column]) == 1 for record in records) else ""
        axes.plot(x, factor * y.clip(max=1e3), color=key.colour, lw=0.8, alpha=0.75, marker=dot)
        chosen = [
            (
                r.chosen_epoch,
                factor * np.interp(r.chosen_epoch, r.history["epoch"], r.history[column]),
            )
            for r in records
            if r.status == "ok"
        ]
    if chosen:
        axes.plot(*zip(*chosen, strict=True), "o", color=INK, ms=4, mec="white", mew=0.5)


def _limits(arms: list[Arm], columns: list[str], factor: int) -> tuple[float, float]:
    """One range for all panels, which an exploding loss may leave."""
    records = [r for arm in arms for r in arm.ok.values()] or [
        r for arm in arms for r in arm.records.values()
    ]
    values = factor * np.array([v for r in records for c in columns for v in r.history.get(c, [])])
    values = values[np.isfinite(values)]
    if not len(values):
        return 0, factor
    low, high = values.min(), min(values.max(), 3 * np.quantile(values, 0.9))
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
    sheet = Sheet("sensitivity", "Sensitivity to tuned values", caption, len(panels), keys)
    unit = f"validation {'bal. acc.' if setting.balanced else 'accuracy'} (%)"
    for arm, key in panels:
        tuned = arm.entry.ranges[key]
        axes = sheet.panel(arm.name + " (at the edge)" * tuned.at_edge, key, unit)
        trials = [trial for trial in arm.entry.trials if key in trial.values]
        values = [t.values[key] for t in trials] + ([] if tuned.chosen is None else [tuned.chosen])
        is_continuous = all(
            isinstance(value, float) for value in values
        ) and not tuned.text.startswith("Choice")
        at = {value: float(value) for value in values} if is_continuous else places(values)
        scored = [(at[t.values[key]], 100 * t.score) for t in trials if t.score is not None]
        axes.plot(*zip(*scored, strict=True), "o", color=BLUE)
        if lost := [at[trial.values[key]] for trial in trials if trial.score is None]:
            floor = axes.get_xaxis_transform()
            axes.plot(lost, [0] * len(lost), "x", color=GREY, transform=floor, clip_on=False, ms=6)
        if tuned.chosen is not None:
            axes.plot(
                [at[tuned.chosen]] * 2,
                [0, 1],
                c=RED,
                lw=1.2,
                transform=axes.get_xaxis_transform(),
                zorder=1,
            )
        axes.margins(0.07, 0.1)
        if not is_continuous:
            label_places(axes, values)
        elif tuned.log:
            log_scale(axes)
    yield sheet
