"""Images to rows of one size, channel count and depth, alike for files and arrays."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from regulax.data import threads
from regulax.data.dataset import white_of
from regulax.data.decoding import decode, upright_size
from regulax.data.examples import ImageFile
from regulax.data.likeness import LUMA, WAVES, spectrum
from regulax.errors import InputError
from regulax.wording import counted, printable

Size = tuple[int, int]  # height, width
Images = np.ndarray | list[ImageFile]
Result = TypeVar("Result")

DIGEST = "S32"
_DEEP_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
_TOGETHER, _TOGETHER_PIXELS = 64, 2**20  # what a thread takes on at once


class Form(NamedTuple):
    """What images are to become."""

    size: Size
    fit: str
    channels: int | None  # None gives one if every image is grey
    deep_white: int | None = None  # in 16-bit rows. None takes it from the images
    with_spectra: bool = False

    @property
    def facts(self) -> np.dtype:
        """What is noted of each image: its row's form, and then facts of the original."""
        waves = WAVES * self.with_spectra
        return np.dtype(
            [
                ("channels", "u1"),
                ("dtype", "S1"),
                ("peak", "u2"),  # of a 16-bit image
                ("size", "i4", 2),
                ("identity", DIGEST),  # which no size, fit or colour changes
                ("spectrum", "f2", (waves, waves)),  # to find near copies by
            ]
        )


def digest(values: np.ndarray) -> bytes:
    hashed = hashlib.sha256(f"{values.shape} {values.dtype.str}".encode())
    hashed.update(np.ascontiguousarray(values).data)
    return hashed.digest()


def digests(rows: np.ndarray) -> np.ndarray:
    return np.fromiter(map(digest, rows), DIGEST, len(rows))


def original_sizes(images: Images, progress: bool) -> Counter[Size]:
    """Sizes of the files that open. `prepare` names the others, with those that break later."""
    if isinstance(images, np.ndarray):
        return Counter({(images.shape[1], images.shape[2]): len(images)})
    sizes = _attempts(upright_size, images, range(len(images)), "Measuring images" * progress)
    with closing(sizes):
        return Counter(size for size in sizes if not isinstance(size, str))


def prepare(
    images: Images, places: Sequence[str], form: Form, wanted: Sequence[int], progress: bool = False
) -> Generator[tuple[np.ndarray, tuple[Any, ...]], None, None]:
    """The row and the facts of each wanted image. One error names every bad file, by its place."""
    size, fit, channels, deep_white, with_spectra = form

    def one(image: np.ndarray | ImageFile) -> tuple[np.ndarray, tuple[Any, ...]]:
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
        waves = spectrum(pixels) if with_spectra else 0
        return row, (row.shape[-1], row.dtype.char, peak, pixels.shape[:2], digest(pixels), waves)

    together = min(_TOGETHER, _TOGETHER_PIXELS // (size[0] * size[1]) + 1)
    results, faults = _attempts(one, images, wanted, "Decoding images" * progress, together), []
    with closing(results):
        for number, result in zip(wanted, results, strict=True):
            if isinstance(result, str):
                faults.append(f"  {printable(places[number])}: {result}")
            elif not faults:
                yield result
    if faults:
        heading = f"Cannot read {counted(len(faults), 'image')}; mend or remove:"
        raise InputError("\n".join([heading, *faults]))


def common_form(facts: np.ndarray, form: Form) -> tuple[tuple[int, ...], np.dtype]:
    """(shape, type) with the most channels and the greatest depth among the rows."""
    dtype = np.result_type(*map(np.dtype, np.unique(facts["dtype"]).tolist()))
    return (*form.size, int(facts["channels"].max())), dtype


def deep_white_of(facts: np.ndarray) -> int:
    return next(top for top in _DEEP_WHITES if top >= (int(facts["peak"].max()) or 65535))


def unified(pixels: np.ndarray, channels: int, dtype: np.dtype, deep_white: int) -> np.ndarray:
    pixels = with_depth(_with_channels(pixels, channels), dtype, deep_white)
    return np.minimum(pixels, deep_white) if dtype == np.uint16 and deep_white < 65535 else pixels


def _attempts(
    function: Callable[..., Result],
    images: Images,
    wanted: Sequence[int],
    label: str,
    together: int = _TOGETHER,
) -> Generator[Result | str, None, None]:
    """For each wanted image in order, the function's result or why there is none."""

    def attempt(number: int) -> Result | str:
        try:
            return function(images[number])
        except (MemoryError, InputError):
            raise
        except Exception as error:  # decoders meet damaged files with errors of every type
            return getattr(error, "strerror", None) or str(error) or type(error).__name__

    # Small arrays spend their time in Python, where threads only get in each other's way.
    parallel = not isinstance(images, np.ndarray) or images[:1].nbytes >= threads.LARGE
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata, or sizes we check
        yield from threads.each(attempt, wanted, label, parallel, together)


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
