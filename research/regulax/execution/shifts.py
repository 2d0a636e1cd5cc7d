"""A study's further test sets, as jobs get them and as the manifest lists them."""

import functools
from typing import NamedTuple

import numpy as np

from regulax.data import Data, Part, shifted
from regulax.data.shifted import Variant
from regulax.errors import InputError
from regulax.execution.datasets import Datasets
from regulax.execution.identity import digest, examples_digest
from regulax.execution.jobs import Shift
from regulax.execution.stems import Cached
from regulax.store.manifest import TestEntry
from regulax.training.run import by_class
from regulax.wording import counted


class Source(NamedTuple):
    name: str
    data: Data | None  # None stands for the corruptions
    fitted: tuple[Data, ...] = ()  # what any arm of the setting trains on


Sources = tuple[Source, ...]


class Found(NamedTuple):
    variants: list[Variant]
    part: Part  # the same rows of each variant
    examples: str  # the digest that their groups are stored under


class Shifts:
    def __init__(self, datasets: Datasets) -> None:
        self._datasets = datasets
        self._corrupted = functools.cache(self._corrupt)
        self._read = functools.cache(lambda own, data: shifted.read(own, datasets.load(data), data))
        self.found = functools.cache(self._found)
        self.for_job = functools.cache(self._for_job)

    def entries(self, sources: Sources, data: Data) -> list[TestEntry]:
        listed = []
        for whole in sources:
            (name, source, _), (variants, part, examples) = whole, self.found(whole, data, 0)
            first, groups = variants[0].dataset, {}
            notes = [f"{name}: {note}" for note in first.notes]
            if source and (copies := len(first.labels) - len(part)):
                subject = counted(copies, "example was", "examples were")
                notes.append(
                    f"{name}: {subject} left out, being identical to one trained or tuned on."
                )
            if absent := len(first.classes) and len(first.classes) - len(np.unique(part.labels)):
                notes.append(f"{name}: it lacks {absent} of the study's classes.")
            if spare := [*dict.fromkeys(own.kind for own in variants if not own.counts)]:
                notes.append(
                    f"{name}: as in the benchmark, the mean leaves out {', '.join(spare)}."
                )
            if source and len(set(own := first.groups_of(part.rows[by_class(part)]))) < len(part):
                groups = {examples: own.tolist()}
            listed.append(
                TestEntry(
                    name=name, notes=notes, count=len(part), groups=groups, generated=not source
                )
            )
            listed += [
                TestEntry(
                    name=_named(name, own),
                    of=name,
                    kind=own.kind,
                    severity=own.severity,
                    counts=own.counts,
                    count=len(part),
                )
                for own in variants
                if own.kind
            ]
        return listed

    def _for_job(
        self, sources: Sources, data: Data, fold: int | None, stem: Cached | None
    ) -> tuple[dict[str, str], dict[str, Shift]]:
        """(the key of each test set by its name, what is to be scored by those keys)."""
        keys, shifts, plain = {}, {}, stem and Cached(stem.model, (), 0)
        for source in sources:
            name, (variants, part, examples) = source.name, self.found(source, data, fold)
            each = [digest(own.dataset.fingerprint, examples) for own in variants]
            files = {
                k: self._datasets.file(v.dataset, name, plain)
                for k, v in zip(each, variants, strict=True)
            }
            averaged = tuple(
                k for k, own in zip(each, variants, strict=True) if own.kind and own.counts
            )
            keys[name] = key = digest(averaged) if averaged else each[0]
            keys |= {_named(name, v): k for k, v in zip(each, variants, strict=True) if v.kind}
            shifts[key] = Shift(files, part, examples, averaged)
        return keys, shifts

    def _found(self, source: Source, data: Data, fold: int | None) -> Found:
        if source.data is None:
            test = self._datasets.split(data, 0, fold, False).test
            rows, variants = self._corrupted(data)
            part = Part(np.searchsorted(rows, test.rows).astype(np.int32), test.labels)
            return Found(variants, part, examples_digest(self._datasets.load(data), test))
        try:
            variants = self._read(source.data, data)
            first = variants[0].dataset
            rows = np.arange(len(first.labels), dtype=np.int32)
            # What one arm has seen is left out for all, so that they stay paired.
            for own in source.fitted if len(variants) == 1 else ():
                if own.class_names == data.class_names:
                    rows = self._unseen(rows, source.data, own)
        except InputError as error:
            raise InputError(f"The test set {source.name!r}: {error}") from None
        if not len(rows):
            raise InputError(
                f"Every example of the test set {source.name!r} was trained or tuned on."
            )
        part = Part(rows, first.labels[rows])
        return Found(variants, part, examples_digest(first, part))

    def _unseen(self, rows: np.ndarray, source: Data, data: Data) -> np.ndarray:
        if "keep" in (data.copies, source.copies):
            return rows
        dataset, test = self._datasets.load(data), self._datasets.split(data, 0, 0, False).test
        fitted = np.setdiff1d(np.flatnonzero(~dataset.left_out), [] if data.folds else test.rows)
        return np.intersect1d(
            rows, shifted.unseen(self._read(source, data)[0].dataset, dataset, fitted)
        )

    def _corrupt(self, data: Data) -> tuple[np.ndarray, list[Variant]]:
        folds = range(data.fold_count or 1)
        rows = np.unique(
            np.concatenate([self._datasets.split(data, 0, n, False).test.rows for n in folds])
        )
        return rows, shifted.corrupted(self._datasets.load(data), rows, data.name)


def _named(name: str, variant: Variant) -> str:
    return f"{name}/{variant.kind}-{variant.severity}"
