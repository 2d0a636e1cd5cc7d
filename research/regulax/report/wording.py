"""Numbers and lists as people read them."""

import math
from collections.abc import Sequence

from regulax.stats.intervals import Interval
from regulax.store.manifest import Level

MISSING = "\N{EN DASH}"


def percent(fraction: float, decimals: int = 1) -> str:
    """A fraction in percent, or a difference in points, without a unit."""
    return MISSING if math.isnan(fraction) else f"{100 * fraction:z.{decimals}f}"


def signed(difference: float, decimals: int = 1) -> str:
    text = percent(difference, decimals)
    return f"+{text}" if difference > 0 and float(text) else text


def bounds(interval: Interval | None, decimals: int = 1) -> str:
    if interval is None:
        return MISSING
    # A bound just below zero keeps its sign: it says on which side of zero the interval ends.
    return f"[{100 * interval.low:.{decimals}f}, {100 * interval.high:.{decimals}f}]"


def p_value(p: float) -> str:
    if math.isnan(p):
        return MISSING
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def level(value: Level | None) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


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
