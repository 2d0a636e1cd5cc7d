"""Further examples to test on, in the form of a data set's own: read, or made by corrupting it."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from regulax.data import corruptions, entries, features, images, loading, mirror, scratch
from regulax.data.arranging import first_rows, joined
from regulax.data.dataset import INPUTS, Dataset, blank_inputs, read_rows, write_inputs, write_rows
from regulax.data.examples import TEST, Examples
from regulax.data.readers import found_place, locate
from regulax.data.readers.listing import stamp
from regulax.data.spec import Data
from regulax.data.targets import as_classes, as_numbers
from regulax.errors import InputError
from regulax.streams import host_stream
from regulax.wording import counted, listed, printable

_CHUNK_VALUES = 2**22
_LABELS, _FINGERPRINT = "labels.npy", "fingerprint"
# CIFAR-10-C has these for validation, and its mean leaves them out.
_SPARE_KINDS = ("speckle_noise", "gaussian_blur", "spatter", "saturate")


class Variant(NamedTuple):
    """The examples of a test set, in one form. All variants of a set have the same labels."""

    dataset: Dataset
    kind: str = ""  # of corruption
    severity: int = 0
    counts: bool = True  # toward the mean of the set


def corrupted(dataset: Dataset, rows: np.ndarray, title: str) -> list[Variant]:
    """Those rows under every corruption. The draws depend on nothing but the rows."""
    if not dataset.is_image:
        raise InputError(f"Corruptions are for images, and {title} has none.")
    step = max(1, _CHUNK_VALUES // dataset.inputs[0].size)
    chunks = {first: rows[first : first + step] for first in range(0, len(rows), step)}
    labels = dataset.labels[rows]
    content = hashlib.sha256(dataset.digests[rows].tobytes() + labels.tobytes()).hexdigest()

    @functools.cache
    def white() -> float:
        """Counts such as 0 to 16 are stored as such, and noise for 0 to 255 would drown them."""
        brightest = max(float(read_rows(dataset.inputs, own).max()) for own in chunks.values())
        return brightest if 0 < 4 * brightest * dataset.scale < 1 else 1 / dataset.scale

    def variant(kind: str, severity: int) -> Variant:
        def fill(folder: Path) -> None:
            what = f"Each corrupted copy of the test images of {title}"
            entries.make_room(len(rows) * dataset.inputs[0].nbytes, what)
            made = blank_inputs(folder, (len(rows), *dataset.shape), dataset.inputs.dtype)
            for first, own in chunks.items():
                clean, stream = read_rows(dataset.inputs, own), host_stream(severity, kind, first)
                damaged = corruptions.corrupted(clean, white(), kind, severity, stream)
                write_rows(made, first + np.arange(len(own)), damaged)
            _write_fingerprint(folder, made, labels)

        lease = entries.lease((content, dataset.scale, kind, severity), f"{title}, corrupted", fill)
        return Variant(_like(dataset, lease, labels), kind, severity)

    return [variant(kind, level) for kind in corruptions.KINDS for level in corruptions.SEVERITIES]


def read(data: Data, like: Dataset, studied: Data) -> list[Variant]:
    """A source's test split, or else all of it. Classes that `studied` left out are passed over."""
    if data.per_class or data.label_noise or data.folds or data.validation:
        raise InputError(
            "It is used whole: give it no per_class, label_noise, folds or validation."
        )
    if files := _published_arrays(data):
        return [*_published(files, like)]
    source, kept = locate(data), studied.class_names
    if source.has_columns and "target" in like.preprocessing:  # it is laid out as the study's is
        same = {
            "target": like.preprocessing["target"],
            "groups": studied.groups,
            "task": studied.task,
        }
        data = dataclasses.replace(data, **{n: getattr(data, n) or own for n, own in same.items()})
        source = locate(data)
    if source.is_table != bool(like.columns):
        raise InputError(
            f"It must {'' if like.columns else 'not '}be a table, as the study's data."
        )

    def made() -> tuple[np.ndarray, Examples]:
        if like.columns:
            from regulax.data.readers import tables

            examples = tables.read_like(source.tables, data, like)
        else:
            examples = source.read()
        if (examples.origins == TEST).any():
            examples = examples.take(np.flatnonzero(examples.origins == TEST))
        examples = _matched(examples, like, data.class_names or kept)
        return _rows(examples, like), examples

    return [Variant(_stored((source.signature, data.reading, kept), data.name, like, made))]


def unseen(test: Dataset, dataset: Dataset, fitted: np.ndarray) -> np.ndarray:
    """The rows of `test` that are no copy of a `fitted` row. Features can be equal by chance."""
    copies = np.isin(test.digests, dataset.digests[fitted])
    if copies.any() and not dataset.is_image:
        rows, digests, labels = (
            np.concatenate([getattr(test, name), getattr(dataset, name)[fitted]])
            for name in ("inputs", "digests", "labels")
        )
        copies &= ~features.repeats_by_nature(rows, first_rows(digests), labels)[: len(copies)]
    return np.flatnonzero(~copies).astype(np.int32)


def _stored(
    key: object, title: str, like: Dataset, made: Callable[[], tuple[np.ndarray, Examples]]
) -> Dataset:
    def fill(folder: Path) -> None:
        rows, examples = made()
        if like.columns:
            digests = features.hashes(rows)
        else:
            digests = np.frombuffer(b"".join(images.digest(row)[:8] for row in rows), "<u8")
        groups = first_rows(digests) if like.is_image else np.arange(len(rows))
        if examples.groups is not None:
            groups = joined(groups, np.arange(len(rows)), first_rows(examples.groups))
        inputs = write_inputs(folder, rows, np.arange(len(rows)))
        _write_fingerprint(folder, inputs, examples.labels)
        np.savez(folder / "rows.npz", labels=examples.labels, digests=digests, groups=groups)
        notes = [*examples.notes, *loading.skipping_notes(examples.skipped)]
        (folder / "notes.json").write_text(json.dumps(notes))

    form = json.dumps([like.preprocessing, like.classes, like.columns], default=vars)
    lease = entries.lease((key, form), f"{title}, to test on", fill)
    with np.load(lease.folder / "rows.npz") as rows:
        notes = tuple(json.loads((lease.folder / "notes.json").read_bytes()))
        return _like(like, lease, **rows, notes=notes)


def _write_fingerprint(folder: Path, inputs: np.ndarray, labels: np.ndarray) -> None:
    """It is that of the contents, so the same examples keep their scores."""
    fingerprint = hashlib.sha256(inputs.data)
    fingerprint.update(labels.tobytes())
    (folder / _FINGERPRINT).write_text(fingerprint.hexdigest())


def _like(dataset: Dataset, lease: entries.Lease, labels: np.ndarray, **fields: Any) -> Dataset:
    fields = {"groups": None, "notes": (), "digests": np.arange(len(labels))} | fields
    return dataclasses.replace(
        dataset,
        inputs=np.load(lease.folder / INPUTS, mmap_mode="r"),
        labels=labels,
        origins=np.full(len(labels), TEST, np.int8),
        fingerprint=(lease.folder / _FINGERPRINT).read_text(),
        moments=None,
        lease=lease,
        **fields,
    )


def _matched(examples: Examples, like: Dataset, kept: tuple[str, ...] | None) -> Examples:
    """With the labels that the data set would give them."""
    if not like.classes:
        values = as_numbers(examples) if examples.classes else examples.labels
        return dataclasses.replace(examples, labels=values.astype(np.float32), classes=())
    examples = examples if examples.classes else as_classes(examples)
    loose = {name.lower().removesuffix("."): number for number, name in enumerate(like.classes)}
    numbers = {name: number for number, name in enumerate(like.classes)}
    loose = loose if len(loose) == len(numbers) else {}
    found = [numbers.get(n, loose.get(n.lower().removesuffix("."), -1)) for n in examples.classes]
    labels = np.array(found, np.int32)[examples.labels]
    wanted = labels >= 0
    if kept:
        wanted &= np.isin(labels, [numbers[name] for name in kept if name in numbers])
    if not wanted.any() or not (kept or wanted.all()):
        strays = [examples.classes[label] for label in np.unique(examples.labels[~wanted])]
        raise InputError(
            f"It has {counted(len(strays), 'class', 'classes')} that the study lacks: "
            f"{listed(strays)}. Classes are matched by name, and the study has "
            f"{listed(like.classes, 20)}. Rename them, or keep some with rx.Data(..., classes=)."
        )
    named = dataclasses.replace(examples, labels=labels, classes=like.classes)
    return named if wanted.all() else named.take(np.flatnonzero(wanted))


def _rows(examples: Examples, like: Dataset) -> np.ndarray:
    x, how, levels = examples.inputs, like.preprocessing, examples.levels
    if not isinstance(x, np.ndarray):
        return loading.read_images_as(x, examples.places, how)
    if like.columns:
        return x
    plain = ((0, 1), (0, 255))
    if levels and not (levels in plain and tuple(how["levels"] or (0, 1)) in plain):
        # Back to the values as they were saved, which are on the training arrays' scale.
        (low, high), top = levels, 255 if x.dtype == np.uint8 else 1
        if x.dtype.kind == "u" and levels != (0, 1):
            x = scratch.mapped(np.asarray, x, np.uint16)
        else:
            x = scratch.mapped(lambda own: own / top * (high - low) + low, x, (x[:1] / top).dtype)
    elif levels:
        how = how | {"levels": None}
    return loading.read_arrays(x, how)


def _published_arrays(data: Data) -> list[Path]:
    """Those of a folder that is laid out as CIFAR-10-C is, or the one that is named."""
    if not isinstance(data.source, str):
        return []
    if (found := found_place(data.source)) is None:
        return []
    if found.name.endswith(".npy") and (labels := found.parent / _LABELS).exists():
        mirror.local(labels)
    path = mirror.local(found)
    files = sorted(path.glob("*.npy")) if path.is_dir() else [path] * (path.suffix == ".npy")
    files = [file for file in files if file.name != _LABELS]
    return files if files and files[0].with_name(_LABELS).exists() else []


def _published(files: list[Path], like: Dataset) -> Iterator[Variant]:
    """Each file has all examples at severity 1, then all at severity 2, and so on."""

    def opened(path: Path) -> np.ndarray:
        try:
            return np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"Cannot read {path}: {error}") from None

    numbers, levels = opened(labels := files[0].with_name(_LABELS)), len(corruptions.SEVERITIES)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu" or not len(numbers):
        raise InputError(f"{labels} must hold the number of each example's class.")

    def made(path: Path, severity: int) -> tuple[np.ndarray, Examples]:
        x = opened(path)
        size = len(x) // levels
        repeats = len(numbers) == size or (numbers == np.resize(numbers[:size], len(numbers))).all()
        if len(x) != levels * size or len(numbers) not in (size, len(x)) or not repeats:
            raise InputError(
                f"{path} must hold the same examples at {levels} severities, one after another, "
                f"but has {len(x):,} for {len(numbers):,} labels."
            )
        rows, labels_of = x[(severity - 1) * size : severity * size], np.array(numbers[:size])
        examples = as_classes(Examples(rows, labels_of, (), np.full(size, TEST), [""] * size))
        if len(like.classes) == numbers.max() + 1 and not set(examples.classes) & set(like.classes):
            names = tuple(like.classes[int(name)] for name in examples.classes)
            examples = dataclasses.replace(examples, classes=names)
        return loading.read_arrays(rows, like.preprocessing), _matched(examples, like, None)

    all_spare = all(file.stem in _SPARE_KINDS for file in files)
    for file in files:
        for severity in corruptions.SEVERITIES:
            key, kind = (str(file), stamp(file), stamp(labels), severity), printable(file.stem)
            dataset = _stored(key, kind, like, functools.partial(made, file, severity))
            yield Variant(dataset, kind, severity, all_spare or kind not in _SPARE_KINDS)
