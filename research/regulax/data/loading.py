"""Source -> examples -> rows of one shape -> canonical order -> cache -> `Dataset`."""

import functools
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from regulax.data import entries, features, images
from regulax.data.arranging import arrange
from regulax.data.dataset import Dataset, Findings, read_dataset, write_description, write_inputs
from regulax.data.examples import TEST, USUAL_LEVELS, Examples
from regulax.data.readers import locate
from regulax.data.resizing import Size, choose_size
from regulax.data.spec import Data
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

# What commands pass as `max_side` when the user names no size.
DEFAULT_MAX_SIDE = 48


def load(data: Data, *, max_side: int | None = None, progress: bool = False) -> Dataset:
    """Decode `data`, or open what an earlier call decoded from the same files.

    Without `data.image_size`, images keep the size that they share. With `max_side`, those that
    are larger or differ in size are brought to their median shape, at most that many pixels long.
    """
    source = locate(data.source)
    classes = None if data.classes is None else tuple(map(str, data.classes))
    examples = functools.cache(lambda: source.read(data.groups).of_classes(classes))
    key = (source.signature, classes)

    size = data.size
    if size is None and (sizes := _original_sizes(key, examples, progress)):
        size = choose_size(sizes, max_side)
    lease = entries.lease(
        (key, size, data.fit, data.color, data.groups, data.copies),
        data.name + (f", {size[0]} x {size[1]}" if size else ""),
        lambda folder: _decode_into(folder, examples(), data, size, progress),
    )
    return read_dataset(lease)


def _original_sizes(key: object, examples: Callable[[], Examples], progress: bool) -> Counter:
    """Cached apart, so that a size that was chosen and one that was named share an entry."""

    def measure(folder: Path) -> None:
        inputs = examples().inputs
        sizes = Counter() if _are_features(inputs) else images.original_sizes(inputs, progress)
        (folder / "sizes.json").write_text(json.dumps(list(sizes.items())))

    lease = entries.lease(("sizes", key), "", measure)
    stored = json.loads((lease.folder / "sizes.json").read_bytes())
    return Counter({tuple(size): number for size, number in stored})


def _decode_into(
    folder: Path, examples: Examples, data: Data, size: Size | None, progress: bool
) -> None:
    prepared, fitted = _prepare(examples, data, size, progress)
    rows, arrangement = prepared.rows, arrange(prepared, examples, data.copies == "keep")
    order, shape, dtype = arrangement.order, rows[0].shape, rows[0].dtype
    skipped = {printable(path): reason for path, reason in examples.skipped.items()}
    dataset = Dataset(
        inputs=write_inputs(folder, [rows[i] for i in order]),
        labels=examples.labels[order],
        origins=examples.origins[order],
        left_out=arrangement.left_out,
        copied=arrangement.copied,
        groups=arrangement.groups,
        classes=examples.classes,
        fingerprint=arrangement.fingerprint,
        notes=(*arrangement.notes, *_source_notes(skipped, examples.levels, fitted)),
        preprocessing={
            "shape": shape,
            "dtype": dtype.name,
            "fit": data.fit,
            "levels": examples.levels,
            **fitted,
        },
        findings=Findings(
            sizes=[[*size, number] for size, number in prepared.sizes.most_common()],
            skipped=skipped,
            copies=arrangement.copies,
            near_copies=arrangement.near_copies,
            swallowed=arrangement.swallowed,
        ),
    )
    write_description(folder, dataset)


def _prepare(
    examples: Examples, data: Data, size: Size | None, progress: bool
) -> tuple[images.Prepared, dict[str, Any]]:
    """The rows, and what was fitted to make them."""
    inputs = examples.inputs
    if isinstance(inputs, np.ndarray):
        if _are_features(inputs):
            if data.image_size or data.color:
                raise InputError(
                    f"image_size and color apply to images, but {data.name} holds vectors of "
                    f"{counted(inputs.shape[1], 'feature')}."
                )
            repairs = features.repairs_for(inputs, examples.origins != TEST)
            rows = features.repaired(inputs, repairs)
            prepared = images.Prepared(rows, Counter(), list(map(images.digest, rows)))
            return prepared, {"repairs": repairs} if repairs else {}
        if data.color and inputs.shape[-1] not in ((4,) if data.color == "bands" else (1, 3)):
            raise InputError(
                f"color={data.color!r} does not apply to images of {inputs.shape[-1]} channels."
            )
    channels = {"grey": 1, "rgb": 3, "bands": 4, None: None}[data.color]
    # There is no size only if no file opens, and `prepare` then lists them.
    prepared = images.prepare(
        inputs,
        examples.places,
        size or (1, 1),
        data.fit,
        channels,
        progress,
        with_spectra=data.copies != "keep",
    )
    return prepared, {"white": prepared.deep_white} if prepared.deep_white < 65535 else {}


def _are_features(inputs: images.Images) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.ndim == 2


def _source_notes(
    skipped: dict[str, str], levels: tuple[float, float] | None, fitted: dict[str, Any]
) -> list[str]:
    notes = [*features.repair_notes(fitted.get("repairs", ()))]
    for reason in sorted(set(skipped.values())):
        paths = [path for path in skipped if skipped[path] == reason]
        subject = counted(len(paths), "path was", "paths were")
        notes.append(f"{subject} skipped ({reason}): {listed(paths, 3)}.")
    if white := fitted.get("white"):
        notes.append(f"The 16-bit images fill {white.bit_length()} bits, so {white:,} is white.")
    if levels and levels not in USUAL_LEVELS:
        notes.append(f"Pixel values from {levels[0]:g} to {levels[1]:g} were mapped to 0 to 1.")
    return notes
