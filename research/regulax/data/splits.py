"""Which rows train, validate and test for one seed, and with which labels."""

import dataclasses
import shlex

import numpy as np

from regulax.data.arranging import reaches_later
from regulax.data.dataset import Dataset
from regulax.data.examples import TEST, TRAIN, VALIDATION, strata_named
from regulax.data.given_folds import UNUSED, GivenFolds
from regulax.data.holdout import deal, hold_out, share
from regulax.data.spec import Data
from regulax.errors import InputError
from regulax.streams import host_stream
from regulax.wording import counted, listed

TEST_FRACTION = VALIDATION_FRACTION = 0.2
FOLDS, _MOST_FOLDS = 5, 20
_SMALL = 2500  # examples, of which one split would test fewer than 500
_ENOUGH_TO_CHOOSE, _ENOUGH_TO_TEST = 100, 30
_PERVASIVE = 0.25
_MOST_GIVEAWAYS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    rows: np.ndarray  # int32 indices into `Dataset.inputs`, ascending
    labels: np.ndarray  # as the data set's, with the label noise

    def __len__(self) -> int:
        return len(self.rows)


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    train: Part
    validation: Part
    test: Part


def split(dataset: Dataset, data: Data, seed: int, fold: int | None = 0) -> Split:
    """Stratified, with groups and copies kept whole. The test rows are the same for every seed.

    Args:
        dataset: What `load(data)` gave.
        data: Its `validation`, `folds`, `per_class` and `label_noise` apply.
        seed: Draws the validation rows, the subset and the label noise.
        fold: With folds, the one that is tested. None leaves every example to train or validate.
    """
    for option in ("per_class", "label_noise"):
        if getattr(data, option) and not dataset.classes:
            raise InputError(f"{option} needs classes, and the data's target is a quantity.")
    train, validation, test = _given(dataset)
    if data.folds:
        train, validation, test = _parted(_of_fold(dataset, data, fold), ~dataset.left_out)
    elif not len(test):
        # Room is left for validation even if none is asked for, so that the test set is the same.
        stream = host_stream(0, "test split")
        train, test = hold_out(dataset, train, TEST_FRACTION, stream, "test", spare=2)
    fraction = VALIDATION_FRACTION if data.validation is None else data.validation
    if not (data.folds and len(validation) and data.validation is None):
        train, validation = _validated(dataset, data, train, validation, fraction, seed)
    if data.per_class is not None:
        train, validation = _subset(dataset, train, validation, data.per_class, fraction, seed)
    return Split(
        train=_noisy(dataset, train, data.label_noise, seed, "label noise"),
        validation=_noisy(dataset, validation, data.label_noise, seed, "validation label noise"),
        test=Part(test, dataset.labels[test]),
    )


def suits_folds(dataset: Dataset, data: Data, folds: int) -> bool:
    """Whether the data is small, has no test split, and can be dealt into that many folds."""
    if not 1 < folds <= _MOST_FOLDS or len(dataset.labels) >= _SMALL or "test" in dataset.counts:
        return False
    try:
        for fold in range(folds):
            split(dataset, dataclasses.replace(data, folds=folds), 0, fold)
    except InputError:
        return False
    return True


def split_notes(dataset: Dataset, data: Data) -> list[str]:
    """Whole sentences on where `split` departs from the data's own splits."""
    if isinstance(data.folds, GivenFolds):
        given = (data.folds.origins(dataset, fold) for fold in range(len(data.folds)))
        leaks = [int(_leaking(dataset, origins).sum()) for origins in given]
        fate = "kept as was asked" if data.copies == "keep" else "left out"
        note = (
            f"Up to {counted(max(leaks), 'example')} of a given fold had a copy or a group in its "
            f"validation or test part, and {'was' if max(leaks) == 1 else 'were'} {fate}."
        )
        return [note] * any(leaks)
    if data.folds:
        joined = (dataset.origins != TRAIN).any()
        return ["The data's own splits were joined, and dealt into folds."] if joined else []
    notes, (_, own, test) = [], _given(dataset)
    if aside := len(copied_test(dataset, data)):
        notes.append(
            f"{counted(aside, 'test example has', 'test examples have')} a near copy in training "
            f"or validation. The verdict rests on the other {len(test):,}; --copies keep uses all."
        )
    if moved := int((dataset.copied & (dataset.origins == VALIDATION)).sum()):
        subject = counted(moved, "validation example was", "validation examples were")
        notes.append(f"{subject} moved to training, which has a near copy.")
    if len(own) and data.validation != 0:
        used = split(dataset, dataclasses.replace(data, per_class=None), 0).validation.rows
        if not np.array_equal(used, own):
            how = "topped up from training to" if len(used) > len(own) else "replaced by a draw of"
            why = "as was asked" if data.validation else "since it is too small to choose with"
            subject = f"The data's own validation split of {len(own):,}"
            notes.append(f"{subject} was {how} {len(used):,}, {why}.")
    return notes


def copied_test(dataset: Dataset, data: Data) -> Part:
    """The test examples that `split` sets aside, because a near copy is trained or tuned on."""
    rows = np.flatnonzero(_set_aside(dataset) & (not data.folds)).astype(np.int32)
    return Part(rows, dataset.labels[rows])


def caveats(dataset: Dataset, data: Data) -> list[str]:
    """Whole sentences on leaks that no split could avoid, and what the scores then mean."""
    tested = dataset.origins == TEST
    own_test, copied = tested.any() and not data.folds, (tested & dataset.copied).sum()
    meaning = "how well a model knows new views of what it has seen, and not new examples"
    found = [
        f"Column {name!r} gives the target away by itself. If it is not known when a prediction "
        f"is needed, leave it out with --drop {shlex.quote(name)}."
        for name in dataset.findings.giveaways[:_MOST_GIVEAWAYS]
    ]
    if own_test and copied:
        leak = f"{copied:,} of the {tested.sum():,} test examples have a near copy in training"
        if not _set_aside(dataset).any():
            found.append(
                f"{leak} or validation, which leaves too few to judge by. So all are used, and "
                f"the scores say {meaning}."
            )
        elif copied > _PERVASIVE * tested.sum():
            found.append(
                f"{leak} or validation, and are set aside. With so many, the rest may show the "
                f"same objects from another side. If so, the scores say {meaning}."
            )
    if classes := dataset.findings.swallowed:
        scores = "validation scores" if own_test else "scores"
        found.append(
            f"Near copies, such as the frames of a video, make up nearly all of "
            f"{classes}, and had to be parted to split it. There, the {scores} say "
            f"{meaning}."
        )
    return found


def _set_aside(dataset: Dataset) -> np.ndarray:
    """Test rows with a near copy in an earlier split, unless too few others would be left."""
    tested = dataset.origins == TEST
    every, left = dataset.strata[tested], dataset.strata[tested & ~dataset.copied]
    enough = len(left) >= min(_ENOUGH_TO_TEST, len(every) / 2)
    varied = 2 * len(np.unique(left)) > len(np.unique(every))
    return tested & dataset.copied & (enough and varied)


def _given(dataset: Dataset) -> list[np.ndarray]:
    """A validation example with a near copy in training joins it there."""
    origins = np.where(dataset.copied & (dataset.origins == VALIDATION), TRAIN, dataset.origins)
    return _parted(origins, ~(dataset.left_out | _set_aside(dataset)))


def _of_fold(dataset: Dataset, data: Data, fold: int | None) -> np.ndarray:
    """The split that each row has in a fold."""
    if fold is None:
        return np.full(len(dataset.labels), TRAIN)
    if not isinstance(data.folds, GivenFolds):
        return np.where(deal(dataset, data.fold_count) == fold, TEST, TRAIN)
    origins = data.folds.origins(dataset, fold)
    if data.copies != "keep":
        origins[_leaking(dataset, origins)] = UNUSED
    if not (origins == TRAIN).any():
        raise InputError(
            f"Nothing is left to train on in fold {fold}: every training example is a copy of a "
            "test or validation example, or shares a group with one."
        )
    unseen = np.setdiff1d(dataset.strata[origins == TEST], dataset.strata[origins == TRAIN])
    if len(unseen) and data.validation != 0 and VALIDATION not in origins:  # none could be drawn
        raise InputError(
            f"Fold {fold} tests {strata_named(dataset.classes, unseen)}, but has no such example "
            "to train on. If the rows are sorted by class, shuffle or stratify the folds."
        )
    return origins


def _leaking(dataset: Dataset, origins: np.ndarray) -> np.ndarray:
    groups = dataset.groups_of(np.arange(len(origins)))
    return reaches_later(groups, origins) & (origins != UNUSED)


def _parted(origins: np.ndarray, used: np.ndarray) -> list[np.ndarray]:
    return [
        np.flatnonzero((origins == origin) & used).astype(np.int32)
        for origin in (TRAIN, VALIDATION, TEST)
    ]


def _validated(
    dataset: Dataset, data: Data, train: np.ndarray, own: np.ndarray, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that train and those that validate, given the data's own validation split."""
    stream = host_stream(seed, "validation split")
    if not fraction:
        return train, own[:0]
    if not len(own):
        return hold_out(dataset, train, fraction, stream, "validation")
    lacking = round(fraction * (len(train) + len(own))) - len(own)
    if lacking > 0 and (data.validation or len(own) < _ENOUGH_TO_CHOOSE):
        train, more = hold_out(dataset, train, lacking / len(train), stream, "validation")
        return train, np.union1d(own, more)
    if lacking < 0 and data.validation and data.per_class is None:
        return hold_out(dataset, np.union1d(train, own), fraction, stream, "validation")
    return train, own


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
    if scarce := [i for i in np.argsort(available, kind="stable") if available[i] < per_class]:
        short = listed(f"{dataset.classes[i]} has {available[i]}" for i in scarce)
        raise InputError(f"per_class={per_class} is more than the test set leaves: class {short}.")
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


def _noisy(dataset: Dataset, rows: np.ndarray, noise: float, seed: int, purpose: str) -> Part:
    stream = host_stream(seed, purpose)
    labels, classes = dataset.labels[rows], len(dataset.classes)
    if not noise:
        return Part(rows, labels)
    # Drawn for all rows, so that more noise keeps the wrong labels of less noise.
    others = (labels + stream.integers(1, classes, len(rows))) % classes
    changed = stream.permutation(len(rows))[: round(noise * len(rows))]
    labels[changed] = others[changed]
    return Part(rows, labels)
