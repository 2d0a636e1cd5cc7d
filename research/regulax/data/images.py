"""Many images to rows of one shape and depth, in parallel, with every bad file named at once."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple, TypeVar

import numpy as np
from rich.console import Console
from rich.progress import Progress

from regulax.data.decoding import decode, upright_size
from regulax.data.examples import ImageFile, check_bytes
from regulax.data.likeness import WAVES, spectrum
from regulax.data.resizing import Size, is_grey, resize, size_of, with_channels, with_depth
from regulax.errors import InputError
from regulax.wording import counted, printable

Images = np.ndarray | list[ImageFile]
Result = TypeVar("Result")

# Each thread holds one original, so this bounds the memory that large photos take.
_MAX_THREADS = 8
_DEEP_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]


class Prepared(NamedTuple):
    rows: list[np.ndarray] | np.ndarray
    sizes: Counter[Size]  # of the originals
    identities: list[bytes]  # digests of the originals, which no size, fit or colour changes
    spectra: np.ndarray | None = None  # of the originals too, to find near copies by
    deep_white: int = 65535  # in 16-bit rows


class _One(NamedTuple):
    row: np.ndarray
    size: Size
    identity: bytes
    spectrum: np.ndarray | None
    peak: int


def digest(values: np.ndarray) -> bytes:
    hashed = hashlib.sha256(f"{values.shape} {values.dtype.str}".encode())
    hashed.update(np.ascontiguousarray(values).data)
    return hashed.digest()


def original_sizes(images: Images, progress: bool) -> Counter[Size]:
    """Sizes of the files that open. `prepare` names the others, with those that break later."""
    if isinstance(images, np.ndarray):
        return Counter({size_of(images[0]): len(images)})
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
    """Rows of that size. `channels=None` gives one channel if every image is grey."""

    def one(image: np.ndarray | ImageFile) -> _One:
        original = image if isinstance(image, np.ndarray) else decode(image, channels)
        row = resize(original, size, fit)
        pixels = np.atleast_3d(np.asarray(original))
        grey = is_grey(row) and is_grey(pixels)  # the small one first: it settles most photos
        row = with_channels(row, channels or (1 if grey else row.shape[-1]))
        pixels = pixels[..., :1] if grey else pixels
        peak = _peak(pixels) if pixels.dtype == np.uint16 else 0
        if deep_white and peak > deep_white:
            raise ValueError(f"it reaches {peak:,}, and white was {deep_white:,} in training")
        waves = spectrum(pixels) if with_spectra else None
        return _One(row, size_of(pixels), digest(pixels), waves, peak)

    rows, identities, faults, peak = [], [], [], 0
    sizes: Counter[Size] = Counter()
    spectra = np.empty((len(images), WAVES, WAVES), np.float16) if with_spectra else None
    what = f"{counted(len(images), 'image')} of {size[0]} x {size[1]} pixels"
    with closing(_attempts(one, images, "Decoding images", progress)) as results:
        for number, (place, result) in enumerate(zip(places, results, strict=True)):
            if isinstance(result, str):
                faults.append(f"  {printable(place)}: {result}")
                continue
            check_bytes(result.row.nbytes * len(images), what, "Choose a smaller image_size.")
            rows.append(result.row)
            identities.append(result.identity)
            sizes[result.size] += 1
            peak = max(peak, result.peak)
            if spectra is not None:
                spectra[number] = result.spectrum
    if faults:
        heading = f"Cannot read {counted(len(faults), 'image')}; mend or remove:"
        raise InputError("\n".join([heading, *faults]))
    deep_white = deep_white or next(top for top in _DEEP_WHITES if top >= (peak or 65535))
    _unify(rows, what, deep_white)
    return Prepared(rows, sizes, identities, spectra, deep_white)


def _peak(pixels: np.ndarray) -> int:
    """The brightest value, apart from a few hot pixels."""
    hot = pixels == 65535
    return int(pixels.max(where=~hot, initial=0)) if hot.mean() < 0.01 else 65535


def _unify(rows: list[np.ndarray], what: str, deep_white: int) -> None:
    """Raise every row to the most channels and the greatest depth among them, in place."""
    channels = max(row.shape[-1] for row in rows)
    dtype = np.result_type(*{row.dtype for row in rows})
    largest = with_depth(with_channels(rows[0], channels), dtype)
    check_bytes(largest.nbytes * len(rows), what, "Choose a smaller image_size.")
    for number, row in enumerate(rows):
        rows[number] = with_depth(with_channels(row, channels), dtype, deep_white)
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
