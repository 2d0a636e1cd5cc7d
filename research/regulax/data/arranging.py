"""Put examples in an order that follows from their content, and find what would leak."""

import dataclasses
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from regulax.data.examples import TEST, TRAIN, VALIDATION, Examples
from regulax.data.export_names import related_files
from regulax.data.grouping import first_rows, joined, splittable
from regulax.data.images import Prepared, digest
from regulax.data.likeness import Links, near_copies, next_frames
from regulax.data.repeats import by_nature
from regulax.errors import InputError
from regulax.wording import counted, listed, printable


@dataclasses.dataclass(frozen=True)
class Arrangement:
    order: np.ndarray  # row -> the example's position in the source
    left_out: np.ndarray
    copied: np.ndarray
    groups: np.ndarray | None
    fingerprint: str
    copies: list[dict[str, str]]
    near_copies: list[dict[str, str]]
    swallowed: list[str]
    notes: list[str]


def arrange(prepared: Prepared, examples: Examples, keep: bool) -> Arrangement:
    """With `keep`, the data's own splits stay whole. Without spectra, no near copy is found.

    The order and the near copies follow the originals, so that arms with other image sizes split
    alike. Exact copies are found among the prepared rows, which are what a model could memorize.
    """
    order = np.lexsort((examples.labels, np.array(prepared.identities, "S32"), examples.origins))
    labels, origins, alone = examples.labels[order], examples.origins[order], np.arange(len(order))
    digests = [digest(prepared.rows[i]) for i in order]

    contents, notes = first_rows(digests), []
    if isinstance(prepared.rows, np.ndarray):
        natural = by_nature(prepared.rows, first_rows(prepared.identities), examples.labels)[order]
        if repeats := int((natural & (contents != alone)).sum()):
            subject = counted(repeats, "row equals", "rows equal")
            notes.append(
                f"{subject} another, as chance explains with these features. All are used."
            )
        contents = np.where(natural, alone, contents)
    given = contents
    if examples.groups is not None:
        given = joined(contents, alone, first_rows(examples.groups[i] for i in order))
    repeated, left_out = _reaches_later(contents, origins), _reaches_later(given, origins)
    if keep and (kept := int(left_out.sum())):
        subject = counted(kept, "example has", "examples have")
        notes.append(f"{subject} a copy or a group in a later split, and were kept as was asked.")
        repeated = left_out = np.zeros_like(left_out)
    trained = (origins == TRAIN) & ~left_out
    _check_remainder(labels[trained], examples.classes)

    groups, copied, near, swallowed = given, np.zeros_like(left_out), [], []
    if prepared.spectra is not None:
        links = _links(prepared, examples, order)
        chained = joined(given, links.first, links.second)
        earliness = np.where(left_out, 0, TEST - origins)
        copied = _reaches_later(chained, earliness) & ~left_out
        groups, cut = splittable(given, chained, links, labels, trained)
        swallowed = [examples.classes[label] for label in cut]
        alike = joined(contents, links.first, links.second)
        inexact = np.isin(alike, alike[contents != alike])
        near = _sets(np.where(inexact, alike, alone), order, examples)

    fingerprint = hashlib.sha256(b"".join(digests))
    fingerprint.update(np.stack([labels, origins, groups]).astype("<i8").tobytes())
    fingerprint.update(np.flatnonzero(copied).astype("<i8").tobytes())
    copies = _sets(contents, order, examples)
    notes += _left_out_notes(repeated, origins, "for being identical to")
    notes += _left_out_notes(left_out & ~repeated, origins, "for sharing a group with")
    return Arrangement(
        order=order,
        left_out=left_out,
        copied=copied,
        groups=None if (groups == alone).all() else groups,
        fingerprint=fingerprint.hexdigest(),
        copies=copies,
        near_copies=sorted(near, key=len, reverse=True),
        swallowed=swallowed,
        notes=[*notes, *_copy_notes(contents[trained], copies), *_near_notes(near)],
    )


def _links(prepared: Prepared, examples: Examples, order: np.ndarray) -> Links:
    """Between rows that look alike, files whose names relate them, and frames in a row."""
    assert prepared.spectra is not None
    distinct = order[np.unique(first_rows(prepared.identities[i] for i in order))]
    seen = near_copies(prepared.spectra[distinct], examples.labels[distinct])
    found = [Links(distinct[seen.first], distinct[seen.second], seen.distance)]
    if isinstance(examples.inputs[0], str):
        forms, series = related_files(examples.places, examples.labels.tolist())
        found.append(Links(forms[:, 0], forms[:, 1], np.zeros(len(forms))))
    else:
        by_class = np.argsort(examples.labels, kind="stable")
        series = [own.tolist() for own in np.split(by_class, np.bincount(examples.labels).cumsum())]
    found.append(next_frames(prepared.spectra, examples.labels, series))
    first, second, distance = map(np.concatenate, zip(*found, strict=True))
    rows = order.argsort()
    return Links(rows[first], rows[second], distance)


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


def _sets(contents: np.ndarray, order: np.ndarray, examples: Examples) -> list[dict[str, str]]:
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
    return [*notes, *_conflict_notes(copies, "identical examples")]


def _near_notes(sets: list[dict[str, str]]) -> Iterator[str]:
    if sets:
        largest = max(sets, key=len)
        yield (
            f"{sum(map(len, sets)):,} images form {counted(len(sets), 'set')} of near copies. The "
            f"largest has {len(largest):,}, such as {min(largest)}."
        )
    yield from _conflict_notes(sets, "near copies")


def _conflict_notes(sets: list[dict[str, str]], kind: str) -> Iterator[str]:
    if conflicts := sum(len(set(members.values())) > 1 for members in sets):
        yield f"Labels conflict in {counted(conflicts, 'set')} of {kind}."
