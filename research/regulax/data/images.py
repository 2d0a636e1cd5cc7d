"""Images to rows of one size, channel count and depth, alike for files and arrays."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image
from rich.console import Console
from rich.progress import Progress

from regulax.data.dataset import white_of
from regulax.data.decoding import decode, upright_size
from regulax.data.examples import ImageFile, check_bytes
from regulax.data.likeness import LUMA, WAVES, spectrum
from regulax.errors import InputError
from regulax.wording import counted, printable

Size = tuple[int, int]  # height, width
Images = np.ndarray | list[ImageFile]
Result = TypeVar("Result")

# Each thread holds one original, so this bounds the memory that large photos take.
_MAX_THREADS = 8
_DEEP_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]


class Prepared(NamedTuple):
    rows: list[np.ndarray] | np.ndarray
    sizes: Counter[Size]  # of the originals
    identities: (
        list[bytes] | np.ndarray
    )  # digests of the originals, which no size, fit or colour changes
    spectra: np.ndarray | None = None  # of the originals too, to find near copies by
    deep_white: int = 65535  # in 16-bit rows


def digest(values: np.ndarray) -> bytes:
    hashed = hashlib.sha256(f"{values.shape} {values.dtype.str}".encode())
    hashed.update(np.ascontiguousarray(values).data)
    return hashed.digest()


def original_sizes(images: Images, progress: bool) -> Counter[Size]:
    """Sizes of the files that open. `prepare` names the others, with those that break later."""
    if isinstance(images, np.ndarray):
        return Counter({(images.shape[1], images.shape[2]): len(images)})
    with closing(_attempts(upright_size, images, "Measuring images", progress)) as sizes:
        return Counter(size for size in sizes if not isinstance(size, str))


def prepare(
    images: Images,
    places: Sequence[str],
    size: Size,
    fit: str,
    channels: int | None,
    progress: bool = False,
    deep_white: int | None = None,
    with_spectra: bool = False,
) -> Prepared:
    """Rows of that size, made in parallel. One error names every bad file, by its place.

    `channels=None` gives one if every image is grey. `deep_white=None` takes it from the images.
    """

    def one(image: np.ndarray | ImageFile) -> tuple[Any, ...]:
        original = image if isinstance(image, np.ndarray) else decode(image, channels)
        row, pixels = resize(original, size, fit), np.atleast_3d(np.asarray(original))
        grey = _is_grey(row) and _is_grey(pixels)  # the small one first: it settles most photos
        row = _with_channels(row, channels or (1 if grey else row.shape[-1]))
        pixels, peak = pixels[..., :1] if grey else pixels, 0
        if pixels.dtype == np.uint16:
            hot = pixels == 65535  # a few hot pixels say nothing about the camera's depth
            peak = int(pixels.max(where=~hot, initial=0)) if hot.mean() < 0.01 else 65535
        if deep_white and peak > deep_white:
            raise ValueError(f"it reaches {peak:,}, and white was {deep_white:,} in training")
        waves = spectrum(pixels) if with_spectra else None
        return row, pixels.shape[:2], digest(pixels), peak, waves

    rows, sizes, identities, peaks, faults = [], Counter[Size](), [], set(), []
    spectra = np.empty((len(images), WAVES, WAVES), np.float16) if with_spectra else None
    what = f"{counted(len(images), 'image')} of {size[0]} x {size[1]} pixels"
    with closing(_attempts(one, images, "Decoding images", progress)) as results:
        for number, (place, result) in enumerate(zip(places, results, strict=True)):
            if isinstance(result, str):
                faults.append(f"  {printable(place)}: {result}")
                continue
            row, original_size, identity, peak, waves = result
            check_bytes(row.nbytes * len(images), what, "Choose a smaller image_size.")
            rows.append(row)
            sizes[original_size] += 1
            identities.append(identity)
            peaks.add(peak)
            if spectra is not None:
                spectra[number] = waves
    if faults:
        heading = f"Cannot read {counted(len(faults), 'image')}; mend or remove:"
        raise InputError("\n".join([heading, *faults]))
    deep_white = deep_white or next(top for top in _DEEP_WHITES if top >= (max(peaks) or 65535))
    _unify(rows, what, deep_white)
    return Prepared(rows, sizes, identities, spectra, deep_white)


def _unify(rows: list[np.ndarray], what: str, deep_white: int) -> None:
    """Raise every row to the most channels and the greatest depth among them, in place."""
    channels = max(row.shape[-1] for row in rows)
    dtype = np.result_type(*{row.dtype for row in rows})
    row_bytes = rows[0][..., 0].size * channels * dtype.itemsize
    check_bytes(row_bytes * len(rows), what, "Choose a smaller image_size.")
    for number, row in enumerate(rows):
        rows[number] = with_depth(_with_channels(row, channels), dtype, deep_white)
        if dtype == np.uint16 and deep_white < 65535:
            rows[number] = np.minimum(rows[number], deep_white)


def _attempts(
    function: Callable[..., Result], images: Images, description: str, progress: bool
) -> Generator[Result | str, None, None]:
    """For each image in order, the function's result or why there is none."""

    def attempt(image: np.ndarray | ImageFile) -> Result | str:
        try:
            return function(image)
        except (MemoryError, InputError):
            raise
        except Exception as error:  # decoders meet damaged files with errors of every type
            return getattr(error, "strerror", None) or str(error) or type(error).__name__

    # Small arrays spend their time in Python, where threads only get in each other's way.
    threads = 1 if isinstance(images, np.ndarray) else min(_MAX_THREADS, os.cpu_count() or 1)
    step = min(64, len(images) // (8 * threads) + 1)
    chunks = (images[start : start + step] for start in range(0, len(images), step))
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not (progress and console.is_terminal))
    pool = ThreadPoolExecutor(threads)
    with warnings.catch_warnings(), bar:
        warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata, or sizes we check
        task = bar.add_task(description, total=len(images))
        try:
            for results in pool.map(lambda chunk: [attempt(image) for image in chunk], chunks):
                yield from results
                bar.advance(task, len(results))
        finally:
            pool.shutdown(cancel_futures=True)


def resize(image: Image.Image | np.ndarray, size: Size, fit: str) -> np.ndarray:
    """(height, width, channels), of the same depth."""
    if isinstance(image, Image.Image):
        same = (image.height, image.width) == size
        return np.atleast_3d(np.asarray(image) if same else _resample(image, size, fit))
    if image.shape[:2] == size:
        return image
    # Pillow has no deep colour mode, and resamples the channels of an RGB image apart anyway.
    working = np.uint8 if image.dtype == np.uint8 else np.float32
    planes = [Image.fromarray(plane.astype(working)) for plane in np.moveaxis(image, -1, 0)]
    pixels = np.stack([_resample(plane, size, fit) for plane in planes], axis=-1)
    return _rounded(pixels, image.dtype)


def _resample(image: Image.Image, size: Size, fit: str) -> np.ndarray:
    height, width = size
    bilinear = Image.Resampling.BILINEAR  # antialiased, and never outside the range of its input
    if fit == "stretch":
        return np.asarray(image.resize((width, height), bilinear))
    ratios = (width / image.width, height / image.height)
    if fit == "crop":
        left = max(0, image.width - width / max(ratios)) / 2
        top = max(0, image.height - height / max(ratios)) / 2
        box = (left, top, image.width - left, image.height - top)
        return np.asarray(image.resize((width, height), bilinear, box))
    inner_width, inner_height = (max(1, round(side * min(ratios))) for side in image.size)
    canvas = Image.new(image.mode, (width, height))
    corner = ((width - inner_width) // 2, (height - inner_height) // 2)
    canvas.paste(image.resize((inner_width, inner_height), bilinear), corner)
    return np.asarray(canvas)


def _is_grey(pixels: np.ndarray) -> bool:
    channels = pixels.shape[-1]
    return channels == 1 or (channels == 3 and bool((pixels[..., 1:] == pixels[..., :1]).all()))


def _with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=-1)
    if _is_grey(pixels):
        return pixels[..., :1].copy()
    luma = pixels.astype(np.float64) * LUMA
    return _rounded(luma.sum(axis=-1, keepdims=True), pixels.dtype)


def with_depth(pixels: np.ndarray, dtype: np.dtype, deep_white: int = 65535) -> np.ndarray:
    """`deep_white` is the value of white in 16 bits, which a 12-bit camera does not fill."""
    if pixels.dtype == dtype:
        return pixels
    new, old = (deep_white if own == np.uint16 else white_of(own) for own in (dtype, pixels.dtype))
    return _rounded(pixels * (new / old), dtype)


def _rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "u" and values.dtype.kind == "f":
        values = np.rint(values)
    return values.astype(dtype, copy=False)
