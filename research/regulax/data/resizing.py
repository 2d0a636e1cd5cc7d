"""Bring one image to a size, a number of channels and a depth, alike for files and arrays."""

from collections import Counter

import numpy as np
from PIL import Image

from regulax.data.dataset import white_of
from regulax.errors import InputError
from regulax.wording import listed

Size = tuple[int, int]  # height, width
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


def choose_size(sizes: Counter[Size], max_side: int | None) -> Size:
    """The size that all images share, or their median shape, shrunk to fit `max_side`."""
    if max_side is None:
        if len(sizes) > 1:
            found = listed((f"{h} x {w} ({n:,})" for (h, w), n in sizes.most_common()), 3)
            raise InputError(f"The images differ in size: {found}. Choose one with image_size.")
        return next(iter(sizes))
    height, width = np.median(list(sizes.elements()), axis=0)
    factor = min(1, max_side / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))


def size_of(image: Image.Image | np.ndarray) -> Size:
    if isinstance(image, np.ndarray):
        return image.shape[0], image.shape[1]
    return image.height, image.width


def resize(image: Image.Image | np.ndarray, size: Size, fit: str) -> np.ndarray:
    """(height, width, channels), of the same depth."""
    if size_of(image) == size:
        return np.atleast_3d(np.asarray(image))
    if isinstance(image, Image.Image):
        return np.atleast_3d(_resample(image, size, fit))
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


def is_grey(pixels: np.ndarray) -> bool:
    channels = pixels.shape[-1]
    return channels == 1 or (channels == 3 and bool((pixels[..., 1:] == pixels[..., :1]).all()))


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=-1)
    if is_grey(pixels):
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
