"""Put examples in an order that follows from their content, and group what no split may part.

A group is numbered by its first row.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from regulax.data import scratch
from regulax.data.dataset import Dataset, Findings, write_inputs
from regulax.data.examples import TEST, TRAIN, VALIDATION, Examples, strata_named, strata_of
from regulax.data.features import repeats_by_nature
from regulax.data.likeness import Links, near_copies, next_frames, related_files
from regulax.data.parts import Parts
from regulax.data.targets import giveaways
from regulax.errors import InputError
from regulax.wording import counted, printable

_SWALLOWED = 0.8  # of a class, in its two largest groups
_PIECE = 0.2


class Features(NamedTuple):
    rows: np.ndarray
    digests: np.ndarray


Prepared = Features | Parts


def arrange(
    examples: Examples, prepared: Prepared, preprocessing: dict[str, Any], keep: bool, folder: Path
) -> Dataset:
    """The data set, with its inputs written to `folder`. With `keep`, its own splits stay whole.

    The order and the near copies follow the originals, so that arms with other image sizes split
    alike. Exact copies are found among the prepared rows, which are what a model could memorize.
    """
    identities = prepared.facts["identity"] if isinstance(prepared, Parts) else prepared.digests
    order = np.lexsort((examples.labels, identities, examples.origins)).astype(np.int32)
    labels, origins = strata_of(examples.labels)[order], examples.origins[order]
    alone = np.arange(len(order), dtype=np.int32)
    if isinstance(prepared, Parts):
        (inputs, digests, moments), sizes = prepared.write(order), prepared.sizes.most_common()
    else:
        inputs = write_inputs(folder, prepared.rows, order)
        digests, moments, sizes = identities[order], None, []

    contents, notes = _exact_copies(digests, prepared, examples, order)
    given = contents
    if isinstance(examples.groups, np.ndarray):
        given = joined(contents, alone, first_rows(examples.groups[order]))
    elif examples.groups is not None:
        given = joined(contents, alone, first_rows(examples.groups[i] for i in order))
    left_out, leak_notes = _left_out(contents, given, origins, keep)
    trained = (origins == TRAIN) & ~left_out
    if emptied := np.setdiff1d(labels, labels[trained]).tolist():
        raise InputError(
            f"Nothing is left to train on in {strata_named(examples.classes, emptied)}: "
            "every training example is a copy of a test or validation example, or shares a group "
            "with one."
        )

    groups, copied, near, swallowed = given, np.zeros_like(left_out), [], list[int]()
    if isinstance(prepared, Parts) and not keep:
        links = _links(prepared.facts["spectrum"], identities, examples, order)
        chained = joined(given, links.first, links.second)
        copied = reaches_later(chained, np.where(left_out, 0, TEST - origins)) & ~left_out
        groups, swallowed = _splittable(given, chained, links, labels, trained)
        alike = joined(contents, links.first, links.second)
        inexact = np.isin(alike, alike[contents != alike])
        near = _sets(np.where(inexact, alike, alone), order, examples)

    fingerprint = hashlib.sha256(digests.tobytes())
    targets = labels if examples.classes else examples.labels[order].view(np.int32)
    for numbers in (targets, origins, groups, np.flatnonzero(copied)):
        fingerprint.update(numbers.astype("<i8").tobytes())
    findings = Findings(
        sizes=[[*size, number] for size, number in sizes],
        skipped={printable(path): reason for path, reason in examples.skipped.items()},
        copies=_sets(contents, order, examples),
        near_copies=sorted(near, key=len, reverse=True),
        swallowed=strata_named(examples.classes, swallowed) if swallowed else "",
        kinds=examples.kinds,
        giveaways=giveaways(examples) if examples.columns else [],
    )
    file, given_places = examples.inputs[0], examples.places
    is_bytes = isinstance(given_places, np.ndarray)
    places = np.asarray(given_places if is_bytes else [*map(os.fsencode, given_places)])
    return Dataset(
        inputs=inputs,
        labels=examples.labels[order],
        digests=digests.view("<u8").reshape(len(order), -1)[:, 0],
        places=places[order],
        root=file.removesuffix(f"/{examples.places[0]}") if isinstance(file, str) else None,
        origins=origins,
        left_out=left_out,
        copied=copied,
        groups=None if (groups == alone).all() else groups,
        classes=examples.classes,
        fingerprint=fingerprint.hexdigest(),
        notes=(*examples.notes, *notes, *leak_notes, *_copy_notes(contents[trained], findings)),
        preprocessing=preprocessing,
        findings=findings,
        columns=examples.columns,
        moments=moments,
    )


def first_rows(keys: Iterable[Hashable]) -> np.ndarray:
    """For each row, the first row with the same key. None equals nothing."""
    if isinstance(keys, np.ndarray):
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        return firsts.astype(np.int32)[kinds]
    first: dict[Hashable, int] = {}
    rows = [row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)]
    return np.array(rows, np.int32)


def joined(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The groups once each of those pairs of rows is linked too."""
    if not len(first):
        return groups
    from scipy.sparse import coo_array, csgraph

    size = len(groups)
    links = (np.r_[np.arange(size), first], np.r_[groups, second])
    graph = coo_array((np.ones(len(links[0])), links), shape=(size, size))
    return first_rows(csgraph.connected_components(graph, directed=False)[1])


def _exact_copies(
    digests: np.ndarray, prepared: Prepared, examples: Examples, order: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """(groups of equal rows, notes). Rows of a table that are equal by chance stay apart."""
    contents, alone = first_rows(digests), np.arange(len(order), dtype=np.int32)
    if isinstance(prepared, Parts) or (contents == alone).all():
        return contents, []
    natural = repeats_by_nature(
        prepared.rows, first_rows(digests[order.argsort()]), examples.labels
    )
    repeats = int((natural[order] & (contents != alone)).sum())
    subject = counted(repeats, "row equals", "rows equal")
    note = f"{subject} another, as chance explains with these features. All are used."
    return np.where(natural[order], alone, contents), [note] if repeats else []


def _left_out(
    contents: np.ndarray, groups: np.ndarray, origins: np.ndarray, keep: bool
) -> tuple[np.ndarray, list[str]]:
    """(the rows that would leak into a later split, notes)."""
    repeated, leaking = reaches_later(contents, origins), reaches_later(groups, origins)
    if keep and leaking.any():
        subject = counted(int(leaking.sum()), "example has", "examples have")
        note = f"{subject} a copy or a group in a later split, and were kept as was asked."
        return np.zeros_like(leaking), [note]
    reasons = {"being identical to": repeated, "sharing a group with": leaking & ~repeated}
    sides = {TRAIN: ("training", "test or validation"), VALIDATION: ("validation", "test")}
    return leaking, [
        f"{counted(number, 'example was', 'examples were')} left out of {split} for {reason} a "
        f"{later} example."
        for reason, rows in reasons.items()
        for origin, (split, later) in sides.items()
        if (number := int(rows[origins == origin].sum()))
    ]


def reaches_later(groups: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Rows whose group is also in a later split. Test keeps it, or else validation."""
    latest = np.zeros(len(groups), origins.dtype)
    np.maximum.at(latest, groups, origins)
    return latest[groups] > origins


def _links(
    spectra: np.ndarray, identities: np.ndarray, examples: Examples, order: np.ndarray
) -> Links:
    """Between rows that look alike, files whose names relate them, and frames in a row."""
    distinct, labels = order[np.unique(first_rows(identities[order]))], strata_of(examples.labels)
    seen = near_copies(scratch.taken(spectra, distinct), labels[distinct])
    found = [Links(distinct[seen.first], distinct[seen.second], seen.distance)]
    if isinstance(examples.inputs[0], str):
        forms, series = related_files(examples.places, labels.tolist())
        found.append(Links(forms[:, 0], forms[:, 1], np.zeros(len(forms))))
    else:
        by_class = np.argsort(labels, kind="stable")
        series = [own.tolist() for own in np.split(by_class, np.bincount(labels).cumsum())]
    found.append(next_frames(spectra, labels, series))
    first, second, distance = map(np.concatenate, zip(*found, strict=True))
    rows = order.argsort()
    return Links(rows[first], rows[second], distance)


def _splittable(
    given: np.ndarray, chained: np.ndarray, links: Links, labels: np.ndarray, trained: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """(groups, the classes whose chains of near copies had to be cut to split them at all).

    Such a chain is built anew from its closest links, into pieces of at most a fifth of a class.
    """
    totals = np.bincount(labels[trained])
    after, before = (_two_largest(own[trained], labels[trained]) for own in (chained, given))
    swallowed = np.flatnonzero(after > np.maximum(_SWALLOWED * totals, before)).tolist()
    cut = np.isin(chained, chained[trained & np.isin(labels, swallowed)])[links.first]
    if not cut.any():
        return chained, swallowed
    from scipy.cluster.hierarchy import DisjointSet

    groups = joined(given, links.first[~cut], links.second[~cut])
    shares = np.bincount(groups, trained / totals[labels]).tolist()
    pairs = groups[np.c_[links.first, links.second][cut]]
    pieces, kept = DisjointSet(np.unique(pairs).tolist()), []
    for pair in pairs[np.argsort(links.distance[cut], kind="stable")].tolist():
        a, b = (pieces[row] for row in pair)
        if a != b and (share := shares[a] + shares[b]) <= _PIECE + 1e-9:
            pieces.merge(a, b)
            shares[pieces[a]] = share
            kept.append(pair)
    return joined(groups, *np.array(kept, int).reshape(-1, 2).T), swallowed


def _two_largest(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each class, how many of its rows lie in its two largest groups."""
    span = int(groups.max()) + 1
    cells, sizes = np.unique(labels.astype(np.int64) * span + groups, return_counts=True)
    by_class = np.split(sizes, np.flatnonzero(np.diff(cells // span)) + 1)
    return np.array([np.sort(own)[-2:].sum() for own in by_class])


def _sets(contents: np.ndarray, order: np.ndarray, examples: Examples) -> list[dict[str, str]]:
    sets: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for row in np.flatnonzero(np.bincount(contents)[contents] > 1):
        place = examples.place(order[row])
        label = examples.labels[order[row]]
        sets[contents[row]][place] = examples.classes[label] if examples.classes else str(label)
    return list(sets.values())


def _copy_notes(trained: np.ndarray, findings: Findings) -> Iterator[str]:
    def conflicts(sets: list[dict[str, str]], kind: str) -> list[str]:
        number = sum(len(set(members.values())) > 1 for members in sets)
        return [f"Labels conflict in {counted(number, 'set')} of {kind}."] if number else []

    counts = np.bincount(trained)
    if sizes := counts[counts > 1].tolist():
        yield (
            f"{sum(sizes):,} examples form {counted(len(sizes), 'set')} of copies; "
            "no split that regulax makes parts a set."
        )
    yield from conflicts(findings.copies, "identical examples")
    if near := findings.near_copies:
        yield (
            f"{sum(map(len, near)):,} images form {counted(len(near), 'set')} of near copies. The "
            f"largest has {len(near[0]):,}, such as {min(near[0])}."
        )
    yield from conflicts(near, "near copies")
