"""An x axis for the values of a setting, which may be numbers, words or booleans."""

import math
from collections.abc import Sequence
from typing import Literal

from matplotlib import ticker
from matplotlib.axes import Axes

from regulax.report.figures.sheet import lettering
from regulax.report.wording import level
from regulax.store.manifest import Level

Kind = Literal["linear", "log", "steps"]


class Scale:
    """Numbers stand at their value if a scale suits them; anything else stands in turn."""

    def __init__(self, values: Sequence[Level], kind: Kind | None = None) -> None:
        distinct = list(dict.fromkeys(values))
        self.numeric = all(not isinstance(v, bool | str) and math.isfinite(v) for v in distinct)
        if self.numeric:
            distinct.sort()
        self.kind = (kind or _suitable([float(v) for v in distinct])) if self.numeric else "steps"
        self.at = {v: i if self.kind == "steps" else float(v) for i, v in enumerate(distinct)}

    def label(self, axes: Axes) -> None:
        """Call this after plotting."""
        if self.kind == "log":
            axes.set_xscale("log")
            axes.set_xticks(_log_ticks(*axes.get_xlim()))
            axes.xaxis.set_major_formatter("{x:g}")  # the default needs mathtext
            axes.xaxis.set_minor_locator(ticker.NullLocator())
        elif self.kind == "steps":
            room = max(1, int(15 * axes.bbox.width / axes.figure.dpi / len(self.at)))
            every = math.ceil(6 / room) if self.numeric else 1
            labels = [
                level(v) if self.numeric else lettering(level(v), max(room, 4)) for v in self.at
            ]
            axes.set_xticks(range(0, len(labels), every), labels[::every])
            axes.set_xlim(-0.4, len(labels) - 0.6)


def whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))


def _suitable(numbers: list[float]) -> Kind:
    positive = [number for number in numbers if number > 0]
    if not positive or max(positive) < 16 * min(positive):
        return "linear"
    return "log" if len(positive) == len(numbers) else "steps"  # a logarithm has no place for 0


def _log_ticks(low: float, high: float) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    for steps in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 4, 6, 8)):
        candidates = [step * 10.0**decade for decade in decades for step in steps]
        ticks = [tick for tick in candidates if low <= tick <= high]
        if len(ticks) >= (2 if high > 60 * low else 3):
            return ticks[:: math.ceil(len(ticks) / 4)]
    return [low, high]
