"""Counts and lists as they appear in messages and notes."""

import re
from collections.abc import Iterable


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def written(number: float) -> str:
    """In full, and 3.0 as "3"."""
    return str(int(number)) if number % 1 == 0 else repr(float(number))


def snake_case(name: str) -> str:
    """`MCDropout` is `mc_dropout`."""
    return re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def printable(name: str) -> str:
    """A file name can hold bytes that are no text, and that no terminal or report accepts."""
    return name.encode(errors="backslashreplace").decode()
