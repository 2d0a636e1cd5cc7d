"""Which rows train, validate and test for one seed, and with which labels."""

import dataclasses

import numpy as np

from regulax.data.dataset import Dataset
from regulax.data.examples import TEST, TRAIN, VALIDATION
from regulax.data.holdout import hold_out, share
from regulax.data.spec import Data
from regulax.errors import InputError
from regulax.streams import host_stream
from regulax.wording import listed

TEST_FRACTION = 0.2


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    rows: np.ndarray  # int32 indices into `Dataset.inputs`, ascending
    labels: np.ndarray  # int32, with the label noise

    def __len__(self) -> int:
        return len(self.rows)


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    train: Part
    validation: Part
    test: Part


def split(dataset: Dataset, data: Data, seed: int) -> Split:
    """Stratified, with groups and copies kept whole. The test rows are the same for every seed."""
    train, validation, test = (
        np.flatnonzero((dataset.origins == origin) & ~dataset.left_out).astype(np.int32)
        for origin in (TRAIN, VALIDATION, TEST)
    )
    if not len(test):
        # Room is left for validation even if none is asked for, so that the test set is the same.
        stream = host_stream(0, "test split")
        train, test = hold_out(dataset, train, TEST_FRACTION, stream, "test", spare=2)
    if not data.validation:
        validation = validation[:0]
    elif not len(validation):
        stream = host_stream(seed, "validation split")
        train, validation = hold_out(dataset, train, data.validation, stream, "validation")
    if data.per_class is not None:
        train, validation = _subset(
            dataset, train, validation, data.per_class, data.validation, seed
        )
    return Split(
        train=_noisy(dataset, train, data.label_noise, host_stream(seed, "label noise")),
        validation=_noisy(
            dataset, validation, data.label_noise, host_stream(seed, "validation label noise")
        ),
        test=Part(test, dataset.labels[test]),
    )


def _subset(
    dataset: Dataset,
    train: np.ndarray,
    validation: np.ndarray,
    per_class: int,
    fraction: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Thinning each side after the split gives exact sizes, however large the groups are."""
    in_train, in_validation = (
        np.bincount(dataset.labels[rows], minlength=len(dataset.classes))
        for rows in (train, validation)
    )
    available = in_train + in_validation
    if available.min() < per_class:
        short = [
            f"{dataset.classes[label]} has {available[label]}"
            for label in np.argsort(available, kind="stable")
            if available[label] < per_class
        ]
        raise InputError(
            f"per_class={per_class} is more than the test set leaves: class {listed(short)}."
        )
    wanted = share(np.array(per_class), fraction) if fraction else 0
    validating = np.clip(wanted, per_class - in_train, in_validation)
    return (
        _draw(dataset, train, per_class - validating, host_stream(seed, "subset")),
        _draw(dataset, validation, validating, host_stream(seed, "validation subset")),
    )


def _draw(
    dataset: Dataset, rows: np.ndarray, wanted: np.ndarray, stream: np.random.Generator
) -> np.ndarray:
    """The first of each class in one shuffle, so a smaller subset lies within a larger one."""
    shuffled = stream.permutation(rows)
    by_class = shuffled[np.argsort(dataset.labels[shuffled], kind="stable")]
    labels = dataset.labels[by_class]
    ranks = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return np.sort(by_class[ranks < wanted[labels]])


def _noisy(dataset: Dataset, rows: np.ndarray, noise: float, stream: np.random.Generator) -> Part:
    labels, classes = dataset.labels[rows], len(dataset.classes)
    # Drawn for all rows, so that more noise keeps the wrong labels of less noise.
    others = (labels + stream.integers(1, classes, len(rows))) % classes
    changed = stream.permutation(len(rows))[: round(noise * len(rows))]
    labels[changed] = others[changed]
    return Part(rows, labels)
