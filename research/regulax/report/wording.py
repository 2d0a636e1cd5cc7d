"""Numbers and lists as people read them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from regulax.analysis.evidence import SettingResults
from regulax.config.forms import Form, written
from regulax.stats.intervals import Interval
from regulax.store.manifest import MetricEntry, RangeEntry

MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Units:
    """How a metric is written: a fraction in percent and points, and any other as it is."""

    decimals: int = 1
    is_fraction: bool = True

    @classmethod
    def of(cls, setting: SettingResults, metric: MetricEntry | None = None) -> "Units":
        if (metric := metric or setting.metric).is_fraction:
            # A second decimal means something only on large splits.
            return cls(2 if setting.entry.sizes.get(setting.split, 0) >= 5000 else 1)
        sizes = abs(setting.reference.values(setting.split, metric.name)).tolist()
        sizes = [*filter(math.isfinite, sizes)] if metric.chance is None else [0.5]
        power = math.floor(math.log10(statistics.median(sizes or [1]) or 1))
        return cls(max(0, 3 - power - (power < 0)), is_fraction=False)

    @property
    def factor(self) -> int:
        return 100 if self.is_fraction else 1

    def if_fraction(self, words: str) -> str:
        """Such as "%" or " points"."""
        return words * self.is_fraction

    def number(self, value: float) -> str:
        return MISSING if math.isnan(value) else f"{self.factor * value:z.{self.decimals}f}"

    def signed(self, difference: float) -> str:
        text = self.number(difference)
        return f"+{text}" if difference > 0 and float(text) else text

    def bounds(self, interval: Interval | None) -> str:
        if interval is None:
            return MISSING
        # A bound just below zero keeps its sign: it says on which side of zero the interval ends.
        low, high = self.factor * interval.low, self.factor * interval.high
        return f"[{low:.{self.decimals}f}, {high:.{self.decimals}f}]"


def change(setting: SettingResults) -> str:
    """What a positive difference is called."""
    return "gain" if setting.metric.higher_is_better else "effect"


def advised(setting: SettingResults) -> str:
    net = setting.advised
    return "each fold's recommended arm" if net is setting.procedure else f"the arm {net.name}"


def ratio(value: float) -> str:
    return (
        MISSING
        if math.isnan(value)
        else f"{value:.{1 if value >= 10 else 2}f}\N{MULTIPLICATION SIGN}"
    )


def p_value(p: float) -> str:
    if math.isnan(p):
        return MISSING
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def level(value: Form) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.3g}" if isinstance(value, float) else written(value)


def searched(tuned: RangeEntry) -> str:
    return written(tuned.range) if tuned.range else "the recipe's search"


def listing(items: Sequence[str], most: int = 8) -> str:
    """`a, b and c`, cut short where it would be too long to read."""
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)


def wrap(text: str, width: int, most: int | None = None) -> list[str]:
    """Lines of at most `width` characters, broken after a sign as in dropout+flip if possible."""
    if most and len(text) > (room := width * most):
        # The names of one study often differ only at their end.
        head = room // 2
        text = f"{text[:head]}\N{HORIZONTAL ELLIPSIS}{text[len(text) - (room - head - 1) :]}"
    lines: list[str] = []
    while len(text) > width:
        cut = max(text.rfind(sign, 0, width) for sign in "+, ") + 1 or width
        if most and len(text) - cut > width * (most - len(lines) - 1):
            cut = width
        lines.append(text[:cut])
        text = text[cut:]
    return [*lines, text]
