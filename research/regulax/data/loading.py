"""Source -> examples -> rows of one shape -> canonical order -> cache -> `Dataset`."""

import functools
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from regulax.data import images, storage
from regulax.data.arranging import arrange
from regulax.data.dataset import Dataset, Findings
from regulax.data.examples import USUAL_LEVELS, Examples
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
    folder = storage.entry(
        (key, size, data.fit, data.color, data.groups),
        lambda folder: _decode_into(folder, examples(), data, size, progress),
    )
    return storage.read_dataset(folder)


def _original_sizes(key: object, examples: Callable[[], Examples], progress: bool) -> Counter:
    """Cached apart, so that a size that was chosen and one that was named share an entry."""

    def measure(folder: Path) -> None:
        inputs = examples().inputs
        sizes = Counter() if _are_features(inputs) else images.original_sizes(inputs, progress)
        storage.write_json(folder / "sizes.json", list(sizes.items()))

    stored = json.loads((storage.entry(("sizes", key), measure) / "sizes.json").read_bytes())
    return Counter({tuple(size): number for size, number in stored})


def _decode_into(
    folder: Path, examples: Examples, data: Data, size: Size | None, progress: bool
) -> None:
    rows, sizes, identities = _prepare(examples, data, size, progress)
    arrangement = arrange(rows, identities, examples)
    order, shape, dtype = arrangement.order, rows[0].shape, rows[0].dtype
    skipped = {printable(path): reason for path, reason in examples.skipped.items()}
    dataset = Dataset(
        inputs=storage.write_inputs(folder, (rows[i] for i in order), (len(rows), *shape), dtype),
        labels=examples.labels[order],
        origins=examples.origins[order],
        left_out=arrangement.left_out,
        groups=arrangement.groups,
        classes=examples.classes,
        fingerprint=arrangement.fingerprint,
        notes=(*arrangement.notes, *_source_notes(skipped, examples.levels)),
        preprocessing={
            "shape": shape,
            "dtype": dtype.name,
            "fit": data.fit,
            "levels": examples.levels,
        },
        findings=Findings(
            sizes=[[*size, number] for size, number in sizes.most_common()],
            skipped=skipped,
            copies=arrangement.copies,
        ),
    )
    storage.write_description(folder, dataset)


def _prepare(examples: Examples, data: Data, size: Size | None, progress: bool) -> images.Prepared:
    inputs = examples.inputs
    if isinstance(inputs, np.ndarray):
        if _are_features(inputs):
            if data.image_size or data.color:
                raise InputError(
                    f"image_size and color apply to images, but {data.name} holds vectors of "
                    f"{counted(inputs.shape[1], 'feature')}."
                )
            return images.Prepared(inputs, Counter(), list(map(images.digest, inputs)))
        if data.color and inputs.shape[-1] not in (1, 3):
            raise InputError(f"color applies to images of 1 or 3 channels, not {inputs.shape[-1]}.")
    channels = {"grey": 1, "rgb": 3, None: None}[data.color]
    # There is no size only if no file opens, and `prepare` then lists them.
    return images.prepare(inputs, examples.places, size or (1, 1), data.fit, channels, progress)


def _are_features(inputs: images.Images) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.ndim == 2


def _source_notes(skipped: dict[str, str], levels: tuple[float, float] | None) -> list[str]:
    notes = []
    for reason in sorted(set(skipped.values())):
        paths = [path for path in skipped if skipped[path] == reason]
        subject = counted(len(paths), "path was", "paths were")
        notes.append(f"{subject} skipped ({reason}): {listed(paths, 3)}.")
    if levels and levels not in USUAL_LEVELS:
        notes.append(f"Pixel values from {levels[0]:g} to {levels[1]:g} were mapped to 0 to 1.")
    return notes
