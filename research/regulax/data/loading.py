"""Source -> examples -> rows -> canonical order -> cache -> `Dataset`; and new inputs, alike."""

import dataclasses
import functools
import json
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regulax.data import entries, features, images, scratch
from regulax.data.arranging import Features, Prepared, arrange
from regulax.data.dataset import Dataset, read_dataset, white_of, write_description
from regulax.data.examples import TEST, Examples
from regulax.data.images import Size
from regulax.data.parts import Parts
from regulax.data.readers import locate
from regulax.data.readers.arrays import as_float, examples_of
from regulax.data.readers.listing import images_among, list_folder
from regulax.data.spec import Data
from regulax.data.targets import for_task
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

# What commands pass as `max_side` when the user names no size.
DEFAULT_MAX_SIDE = 48
_USUAL_LEVELS = ((0, 1), (0, 255), (0, 65535))


def load(data: Data, *, max_side: int | None = None, progress: bool = False) -> Dataset:
    """Decode `data`, or open what an earlier call decoded from the same files.

    Args:
        data: The source and its preparation. How it is split makes no difference here.
        max_side: Without `data.image_size`, images are brought to their median shape, at most
            this many pixels long. With None they must share a size, and keep it.
        progress: Whether a terminal shows a bar.
    """
    key, examples, is_table = _opened(data)
    size = data.size or (None if is_table else _common_size(key, examples, max_side, progress))

    def decode_into(folder: Path) -> None:
        prepared, fitted = _prepare(examples(), data, size, folder, progress)
        row = prepared if isinstance(prepared, Parts) else prepared.rows[0]
        steps = {"shape": row.shape, "dtype": row.dtype.name, "fit": data.fit}
        steps |= {"levels": examples().levels}
        steps |= {"target": examples().target} if examples().target else {}
        dataset = arrange(examples(), prepared, steps | fitted, data.copies == "keep", folder)
        notes = (*dataset.notes, *_source_notes(dataset))
        write_description(folder, dataclasses.replace(dataset, notes=notes))

    options = (size, data.fit, data.color, data.copies)
    title = data.name + (f", {size[0]} x {size[1]}" if size else "")
    return read_dataset(entries.lease((key, *options), title, decode_into))


def median_size(data: Data, progress: bool = False) -> Size | None:
    """Of the original images, which are not decoded for it. None for feature vectors."""
    key, examples, is_table = _opened(data)
    return None if is_table else _common_size(key, examples, sys.maxsize, progress)


def _opened(data: Data) -> tuple[object, Callable[[], Examples], bool]:
    """What the cache knows its examples by, a function that reads them, and if they are a table."""
    source = locate(data)
    if data.bins and not source.is_table:
        raise InputError(f"bins is for the columns of a table, and {data.name} is none.")
    examples = functools.cache(lambda: for_task(source.read(), data))
    return (source.signature, data.reading), examples, source.is_table


def _common_size(
    key: object, examples: Callable[[], Examples], max_side: int | None, progress: bool
) -> Size | None:
    """Sizes are cached apart, so that one that was chosen and one that was named share an entry."""

    def measure(folder: Path) -> None:
        inputs = examples().inputs
        are_features = isinstance(inputs, np.ndarray) and inputs.ndim == 2
        sizes = {} if are_features else images.original_sizes(inputs, progress)
        (folder / "sizes.json").write_text(json.dumps(list(sizes.items())))

    lease = entries.lease(("sizes", key), "", measure)
    stored = json.loads((lease.folder / "sizes.json").read_bytes())
    sizes = Counter({(height, width): number for (height, width), number in stored})
    if max_side is not None and sizes:
        height, width = np.median(list(sizes.elements()), axis=0)
        factor = min(1, max_side / max(height, width))
        return max(1, round(height * factor)), max(1, round(width * factor))
    if len(sizes) > 1:
        found = listed((f"{h} x {w} ({n:,})" for (h, w), n in sizes.most_common()), 3)
        raise InputError(f"The images differ in size: {found}. Choose one with image_size.")
    return next(iter(sizes), None)


def _prepare(
    examples: Examples, data: Data, size: Size | None, folder: Path, progress: bool
) -> tuple[Prepared, dict[str, Any]]:
    """The rows, and what was fitted to make them."""
    x = examples.inputs
    if isinstance(x, np.ndarray) and x.ndim == 2:
        if data.image_size or data.color:
            raise InputError(
                f"image_size and color apply to images, but {data.name} holds vectors of "
                f"{counted(x.shape[1], 'feature')}."
            )
        if examples.columns:
            return Features(x, features.hashes(x)), {"layout": examples.layout}
        repairs = features.repairs_for(x, examples.origins != TEST)
        rows = features.repaired(x, repairs)
        return Features(rows, images.digests(rows)), {"repairs": repairs} if repairs else {}
    channels = {"grey": 1, "rgb": 3, "bands": 4, None: None}[data.color]
    if isinstance(x, np.ndarray) and channels and not _convertible(x.shape[-1], channels):
        raise InputError(f"color={data.color!r} does not apply to images of {x.shape[3]} channels.")
    size = size or (1, 1)  # there is none only if no file opens, and `prepare` then lists them
    form = images.Form(size, data.fit, channels, with_spectra=data.copies != "keep")
    parts = Parts(x, examples.places, form, folder, progress)
    return parts, {"white": parts.deep_white} if parts.deep_white < 65535 else {}


def _convertible(channels: int, wanted: int) -> bool:
    return channels == wanted or {channels, wanted} == {1, 3}


def _source_notes(dataset: Dataset) -> Iterator[str]:
    skipped, preprocessing = dataset.findings.skipped, dataset.preprocessing
    yield from features.repair_notes(preprocessing.get("repairs", ()))
    yield from skipping_notes(skipped)
    if white := preprocessing.get("white"):
        yield f"The 16-bit images fill {white.bit_length()} bits, so {white:,} is white."
    if (levels := preprocessing["levels"]) and levels not in _USUAL_LEVELS:
        yield f"Pixel values from {levels[0]:g} to {levels[1]:g} were mapped to 0 to 1."


def skipping_notes(skipped: Mapping[str, str]) -> Iterator[str]:
    for reason in sorted(set(skipped.values())):
        paths = [printable(path) for path in skipped if skipped[path] == reason]
        subject = counted(len(paths), "path was", "paths were")
        yield f"{subject} skipped ({reason}): {listed(paths, 3)}."


def read_images(
    paths: Iterable[str | os.PathLike[str]], preprocessing: Mapping[str, Any]
) -> tuple[list[Path], np.ndarray]:
    """(files, their rows), read as those of the `Dataset` with that `preprocessing` were.

    A folder among the `paths` stands for its images, in name order.
    """
    if not (files := [file for path in paths for file in _expand(Path(path))]):
        raise InputError("Name at least one image or folder.")
    names = [str(file) for file in files]
    return files, read_images_as([*names], names, preprocessing)


def _check_takes_files(preprocessing: Mapping[str, Any]) -> None:
    shape, levels = preprocessing["shape"], tuple(preprocessing["levels"] or (0, 1))
    if len(shape) != 3:
        raise InputError("This model was trained on feature vectors, so it cannot take images.")
    if shape[2] not in (1, 3, 4) or levels not in _USUAL_LEVELS:
        raise InputError(
            "This model was trained on arrays whose channels or values no image file can hold."
        )


def read_arrays(x: ArrayLike, preprocessing: Mapping[str, Any]) -> np.ndarray:
    """The batch `x` as rows, made as those of the `Dataset` with that `preprocessing` were."""
    batch, shape = examples_of("x", np.asarray(x)), tuple(preprocessing["shape"])
    fits = _convertible(batch.shape[-1], shape[-1]) if len(shape) == 3 else batch.shape[1:] == shape
    if not len(batch) or batch.ndim != len(shape) + 1 or not fits:
        raise InputError(f"x must be a batch of examples of shape {shape}, not {np.shape(x)}.")
    if len(shape) == 1:
        return features.repaired(batch, preprocessing.get("repairs", ()))
    dtype, deep = np.dtype(preprocessing["dtype"]), preprocessing.get("white", 65535)
    low, span = _levels_of(batch, preprocessing["levels"], deep)
    pixels = scratch.mapped(
        lambda some: images.with_depth(as_float(some, low, span), dtype, deep), batch, dtype
    )
    return read_images_as(pixels, [f"x[{row}]" for row in range(len(pixels))], preprocessing)


def read_images_as(
    inputs: images.Images, places: Sequence[str], preprocessing: Mapping[str, Any]
) -> np.ndarray:
    if not isinstance(inputs, np.ndarray):
        _check_takes_files(preprocessing)
    (height, width, channels), fit = preprocessing["shape"], preprocessing["fit"]
    dtype, deep = np.dtype(preprocessing["dtype"]), preprocessing.get("white", 65535)
    form = images.Form((height, width), fit, channels, deep)
    rows = scratch.empty((len(inputs), height, width, channels), dtype)
    for number, (row, _) in enumerate(images.prepare(inputs, places, form, range(len(inputs)))):
        rows[number] = images.unified(row, channels, dtype, deep)
    return rows


def _levels_of(x: np.ndarray, levels: Any, deep_white: int) -> tuple[float, float]:
    """(black, the span to white) of the training data: a few new images say too little."""
    if levels is None or (x.dtype == np.uint8 and tuple(levels) in _USUAL_LEVELS):
        levels = (0, white_of(x.dtype) if x.dtype in (np.uint8, np.uint16) else 1)
    low, high = levels
    peak = float(x.max())
    divided = high > 1 and x.dtype.kind == "f" and 0 < peak <= 1
    if (low, high) in _USUAL_LEVELS and (divided or peak > high or x.min() < 0):
        raise InputError(f"Pixels must range from 0 to {high}, and these reach {peak:g}.")
    high = deep_white if (low, high) == (0, 65535) else high
    return low, high - low or 1


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found, others = images_among(list_folder(path))
    if not found:
        raise InputError(f"There are no images in {path}.")
    if others:
        names = listed(map(printable, others))
        logging.getLogger("regulax").warning("These files in %s are no images: %s.", path, names)
    return [path / name for name in found]
