"""Whether labels are classes or quantities, and whether one column gives them away."""

import dataclasses

import numpy as np

from regulax.data.examples import TEST, Column, Examples, number_classes
from regulax.data.spec import Data
from regulax.errors import InputError
from regulax.streams import host_stream
from regulax.wording import counted, written

_FEW = 20  # whole numbers that are taken for classes, whatever they are
_MOST_CLASSES = 100_000
_LARGEST, _SMALLEST = 1e18, 1e-18  # float32 holds the squares of such numbers
_COARSEST = 1e-3  # the step between neighbouring float32 numbers, as a share of the spread
_TRIED, _FEWEST = 5000, 10
_LEFT = 0.02  # of what is unknown about the target, once a column that gives it away is known


def for_task(examples: Examples, data: Data) -> Examples:
    """With labels that are numbers of classes or, for regression, floats."""
    task, notes = data.task, examples.notes
    if examples.classes and task == "regression":
        examples = dataclasses.replace(examples, labels=as_numbers(examples), classes=())
    if examples.classes or not len(examples.labels):
        return examples.of_classes(data.class_names)
    if task is None:
        values, counts = np.unique(examples.labels[examples.origins != TEST], return_counts=True)
        is_whole, is_table = not (values % 1).any(), examples.target is not None
        is_coded = is_whole and (data.class_names or are_codes(values, counts, is_table))
        task, other = ("classification", "regression")[:: 1 if is_coded else -1]
        if is_whole and len(values) > 2 and (is_table or not is_coded) and not data.class_names:
            notes += (
                f"The target has {len(values):,} different whole numbers, from {values[0]:,.0f} to "
                f"{values[-1]:,.0f}, and was taken for {task}. --task {other} changes that.",
            )
    examples = dataclasses.replace(examples, notes=notes)
    if task == "classification":
        return as_classes(examples).of_classes(data.class_names)
    if data.class_names:
        raise InputError("classes names the classes to keep, and a regression has none.")
    _check_range(examples.labels)
    return dataclasses.replace(examples, labels=examples.labels.astype(np.float32) + 0)


def as_classes(examples: Examples) -> Examples:
    values, places = np.unique(examples.labels, return_inverse=True)
    if len(values) > _MOST_CLASSES:
        raise InputError(f"The target has {len(values):,} values, which are too many for classes.")
    labels, classes = number_classes([*map(written, values.tolist())])
    return dataclasses.replace(examples, labels=labels[places], classes=classes)


def are_codes(values: np.ndarray, counts: np.ndarray, is_table: bool) -> bool:
    """Arrays of whole numbers are nearly always classes, and a table's column often is not."""
    if not len(values):
        return True
    is_numbering = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    if not is_table:
        return len(values) <= _FEW or is_numbering or (counts < 3).mean() <= 0.1
    if len(values) <= _FEW:
        return len(values) <= 2 or 2 * (counts < 3).sum() <= len(values)
    return is_numbering and counts.min() >= max(3, counts.max() / 10)


def as_numbers(examples: Examples) -> np.ndarray:
    values = np.full(len(examples.classes), np.nan)
    for label, name in enumerate(examples.classes):
        try:
            values[label] = float(name)
        except ValueError:
            continue
    if len(bad := np.flatnonzero(~np.isfinite(values[examples.labels]))):
        name = examples.classes[examples.labels[bad[0]]]
        raise InputError(
            f"A regression needs numbers, and {counted(len(bad), 'label is', 'labels are')} none, "
            f"such as {name!r} at {examples.place(bad[0])}."
        )
    return values[examples.labels]


def _check_range(values: np.ndarray) -> None:
    largest = float(abs(values).max())
    if values.min() == values.max():
        raise InputError(
            f"The target is {values[0]:g} for every example: there is nothing to learn."
        )
    if not _SMALLEST < largest < _LARGEST:
        raise InputError(f"The target reaches {largest:g}. Give it in another unit, nearer to 1.")
    if np.spacing(np.float32(largest)) > _COARSEST * values.std():
        raise InputError(
            f"The target varies by only {values.std():g} around {values.mean():g}, which float32 "
            "cannot resolve. Subtract a constant from it."
        )


def giveaways(examples: Examples) -> list[str]:
    """The columns along which neighbours nearly always have the same target."""
    rows = np.flatnonzero(examples.origins != TEST)
    rows = host_stream(0, "giveaways").permutation(rows)[:_TRIED]
    labels, inputs = examples.labels[rows], examples.inputs
    assert isinstance(inputs, np.ndarray)
    found = [
        column.name
        for column, values in zip(examples.columns, inputs[rows].T, strict=True)
        if _is_copy(values, labels, bool(examples.classes))
        or _unexplained(column, values, labels, bool(examples.classes)) <= _LEFT
    ]
    return [*dict.fromkeys(found)]


def _is_copy(values: np.ndarray, labels: np.ndarray, classes: bool) -> bool:
    """Whether they are the target under other names or on another scale, as few rows can show."""
    own, wanted = (np.unique(x, return_inverse=True)[1] for x in (values, labels))
    if len(own) < _FEWEST or not 0 < own.max() == wanted.max():
        return False
    count = own.max() + 1
    if 2 * count <= len(own):
        return len(np.unique(own * count + wanted)) == count
    # Values that hardly repeat pair off with any others, so only their order tells.
    return not classes and bool((own == wanted).all() or (own + wanted == count - 1).all())


def _unexplained(column: Column, values: np.ndarray, labels: np.ndarray, classes: bool) -> float:
    """How much neighbours differ, as a share of how much any two rows do."""
    order = np.argsort(values, kind="stable")
    values, labels = np.nan_to_num(values[order], nan=np.inf), labels[order]
    paired = (
        values[1:] == values[:-1] if column.kind == "category" else np.ones(len(order) - 1, bool)
    )
    if paired.sum() < max(30, len(order) / 2):
        return 1.0
    if not classes:  # by ranks, so that a few large values decide nothing
        ranks = np.searchsorted(np.sort(labels), labels)
        return float(2 * (np.diff(ranks)[paired] ** 2.0).mean() / max(2 * ranks.var(), 1e-9))
    shares = np.bincount(labels) / len(labels)
    expected, changes = paired.sum() * (1 - shares @ shares), (np.diff(labels)[paired] != 0).sum()
    borders = 0 if column.kind == "category" else (shares > 0).sum() - 1
    return float((changes - borders) / expected) if expected >= 10 + 2 * borders else 1.0
