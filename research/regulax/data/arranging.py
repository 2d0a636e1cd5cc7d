"""Put examples in an order that follows from their content, and find what would leak."""

import dataclasses
import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from regulax.data.examples import TRAIN, VALIDATION, Examples
from regulax.data.images import digest
from regulax.errors import InputError
from regulax.wording import counted, listed, printable


@dataclasses.dataclass(frozen=True)
class Arrangement:
    order: np.ndarray  # row -> the example's position in the source
    left_out: np.ndarray
    groups: np.ndarray | None
    fingerprint: str
    copies: list[dict[str, str]]
    notes: list[str]


def arrange(
    rows: Sequence[np.ndarray] | np.ndarray, identities: list[bytes], examples: Examples
) -> Arrangement:
    """The order follows the originals, so that arms with other image sizes split alike.

    Copies are found among the prepared rows, which are what a model could memorize.
    """
    order = np.lexsort((examples.labels, np.array(identities, "S32"), examples.origins))
    labels, origins = examples.labels[order], examples.origins[order]
    digests = [digest(rows[i]) for i in order]

    contents = _first_rows(digests)
    groups = contents
    if examples.groups is not None:
        groups = _join(contents, _first_rows([examples.groups[i] for i in order]))
    repeated, left_out = _reaches_later(contents, origins), _reaches_later(groups, origins)
    _check_remainder(labels[(origins == TRAIN) & ~left_out], examples.classes)

    fingerprint = hashlib.sha256(b"".join(digests))
    fingerprint.update(np.stack([labels, origins, groups]).astype("<i8").tobytes())
    copies = _copies(contents, order, examples)
    return Arrangement(
        order=order,
        left_out=left_out,
        groups=None if (groups == np.arange(len(groups))).all() else groups,
        fingerprint=fingerprint.hexdigest(),
        copies=copies,
        notes=[
            *_left_out_notes(repeated, origins, "for being identical to"),
            *_left_out_notes(left_out & ~repeated, origins, "for sharing a group with"),
            *_copy_notes(contents[(origins == TRAIN) & ~left_out], copies),
        ],
    )


def _first_rows(keys: Sequence[object]) -> np.ndarray:
    """For each row, the first row with the same key. None equals nothing."""
    first: dict[object, int] = {}
    rows = [row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)]
    return np.array(rows, np.int32)


def _join(*partitions: np.ndarray) -> np.ndarray:
    """Rows that are linked through any of the partitions, numbered by their first row."""
    from scipy.sparse import coo_array, csgraph

    size = len(partitions[0])
    links = (np.tile(np.arange(size), len(partitions)), np.concatenate(partitions))
    graph = coo_array((np.ones(len(links[0])), links), shape=(size, size))
    return _first_rows(csgraph.connected_components(graph, directed=False)[1].tolist())


def _reaches_later(groups: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Rows whose group is also in a later split. Test keeps it, or else validation."""
    latest = np.zeros(len(groups), origins.dtype)
    np.maximum.at(latest, groups, origins)
    return latest[groups] > origins


def _check_remainder(trained: np.ndarray, classes: tuple[str, ...]) -> None:
    if emptied := [classes[i] for i in np.setdiff1d(np.arange(len(classes)), trained)]:
        raise InputError(
            f"Nothing is left to train on in class {listed(emptied)}: every training example is a "
            "copy of a test or validation example, or shares a group with one."
        )


def _copies(contents: np.ndarray, order: np.ndarray, examples: Examples) -> list[dict[str, str]]:
    sets: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for row in np.flatnonzero(np.bincount(contents)[contents] > 1):
        place = printable(examples.places[order[row]])
        sets[contents[row]][place] = examples.classes[examples.labels[order[row]]]
    return list(sets.values())


def _left_out_notes(rows: np.ndarray, origins: np.ndarray, reason: str) -> list[str]:
    notes = []
    for origin, split, later in (
        (TRAIN, "training", "test or validation"),
        (VALIDATION, "validation", "test"),
    ):
        if number := int(rows[origins == origin].sum()):
            subject = counted(number, "example was", "examples were")
            notes.append(f"{subject} left out of {split} {reason} a {later} example.")
    return notes


def _copy_notes(trained: np.ndarray, copies: list[dict[str, str]]) -> list[str]:
    notes = []
    if sizes := [size for size in Counter(trained.tolist()).values() if size > 1]:
        notes.append(
            f"{sum(sizes):,} examples form {counted(len(sizes), 'set')} of copies; "
            "each set stays on one side of every split."
        )
    if conflicts := sum(len(set(members.values())) > 1 for members in copies):
        notes.append(f"Labels conflict in {counted(conflicts, 'set')} of identical examples.")
    return notes
