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

Sources = tuple[tuple[str, Data | None], ...]  # by name; None stands for the corruptions


class Found(NamedTuple):
    variants: list[Variant]
    part: Part  # the same rows of each variant
    examples: str  # the digest that their groups are stored under


class Shifts:
    def __init__(self, datasets: Datasets) -> None:
        self._datasets = datasets
        self._corrupted = functools.cache(self._corrupt)
        self.found = functools.cache(self._found)
        self.for_job = functools.cache(self._for_job)

    def entries(self, sources: Sources, data: Data) -> list[TestEntry]:
        listed = []
        for name, source in sources:
            variants, part, examples = self.found(name, source, data, 0)
            first, groups = variants[0].dataset, {}
            notes = [f"{name}: {note}" for note in first.notes]
            if source and (copies := len(first.labels) - len(part)):
                subject = counted(copies, "example was", "examples were")
                notes.append(
                    f"{name}: {subject} left out, being identical to one trained or tuned on."
                )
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
        for name, source in sources:
            variants, part, examples = self.found(name, source, data, fold)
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

    def _found(self, name: str, source: Data | None, data: Data, fold: int | None) -> Found:
        dataset, test = self._datasets.load(data), self._datasets.split(data, 0, fold, False).test
        if source is None:
            rows, variants = self._corrupted(data)
            part = Part(np.searchsorted(rows, test.rows).astype(np.int32), test.labels)
            return Found(variants, part, examples_digest(dataset, test))
        try:
            variants = shifted.read(source, dataset, data)
        except InputError as error:
            raise InputError(f"The test set {name!r}: {error}") from None
        first = variants[0].dataset
        rows = np.arange(len(first.labels), dtype=np.int32)
        if len(variants) == 1 and "keep" not in (data.copies, source.copies):
            fitted = np.flatnonzero(~dataset.left_out)
            rows = shifted.unseen(
                first, dataset, fitted if data.folds else np.setdiff1d(fitted, test.rows)
            )
        if not len(rows):
            raise InputError(f"Every example of the test set {name!r} was trained or tuned on.")
        part = Part(rows, first.labels[rows])
        return Found(variants, part, examples_digest(first, part))

    def _corrupt(self, data: Data) -> tuple[np.ndarray, list[Variant]]:
        folds = range(data.folds or 1)
        rows = np.sort(
            np.concatenate([self._datasets.split(data, 0, n, False).test.rows for n in folds])
        )
        return rows, shifted.corrupted(self._datasets.load(data), rows, data.name)


def _named(name: str, variant: Variant) -> str:
    return f"{name}/{variant.kind}-{variant.severity}"
