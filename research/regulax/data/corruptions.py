"""Eight ways to damage an image, each at five severities.

The constants are those of CIFAR-10-C (Hendrycks and Dietterich 2019), in pixels of any size.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

SEVERITIES = range(1, 6)

Stream = np.random.Generator


def _gaussian_noise(x: np.ndarray, deviation: float, stream: Stream) -> np.ndarray:
    return x + deviation * stream.standard_normal(x.shape, np.float32)


def _shot_noise(x: np.ndarray, photons: int, stream: Stream) -> np.ndarray:
    return stream.poisson(x * photons) / photons


def _impulse_noise(x: np.ndarray, share: float, stream: Stream) -> np.ndarray:
    draws = stream.random(x.shape, np.float32)
    return np.where(draws < share, draws < share / 2, x)


def _defocus_blur(x: np.ndarray, widths: tuple[float, float], stream: Stream) -> np.ndarray:
    from scipy import ndimage

    (radius, deviation), places = widths, np.arange(-2, 3)
    disk, bell = np.hypot(*np.meshgrid(places, places)) <= radius, places[1:-1] / deviation
    bell = np.exp(-(bell**2) / 2)
    kernel = ndimage.convolve(disk * 1.0, np.outer(bell, bell), mode="constant")
    return ndimage.convolve(x, (kernel / kernel.sum())[None, :, :, None], mode="mirror")


def _brightness(x: np.ndarray, gain: float, stream: Stream) -> np.ndarray:
    """The value of HSV is raised, and hue and saturation stay."""
    value = x.max(-1, keepdims=True)
    return np.where(value > 0, x / value.clip(1e-12), 1) * np.minimum(value + gain, 1)


def _contrast(x: np.ndarray, factor: float, stream: Stream) -> np.ndarray:
    mean = x.mean((1, 2), keepdims=True)
    return mean + factor * (x - mean)


def _pixelate(x: np.ndarray, share: float, stream: Stream) -> np.ndarray:
    def coarse(image: Image.Image) -> Image.Image:
        width, height = (max(1, int(side * share)) for side in image.size)
        small = image.resize((width, height), Image.Resampling.BOX)
        return small.resize(image.size, Image.Resampling.BOX)

    return _in_eight_bits(x, coarse)


def _jpeg(x: np.ndarray, quality: int, stream: Stream) -> np.ndarray:
    def compressed(image: Image.Image) -> Image.Image:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(file, formats=["JPEG"])

    return _in_eight_bits(x, compressed)


def _in_eight_bits(x: np.ndarray, change: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    pixels = np.rint(255 * x).astype(np.uint8)
    for image in pixels:
        for planes in [image] if image.shape[-1] == 3 else np.moveaxis(image, -1, 0):
            planes[...] = change(Image.fromarray(planes))
    return pixels / np.float32(255)


KINDS: dict[str, tuple[Callable[..., np.ndarray], tuple[Any, ...]]] = {
    "gaussian_noise": (_gaussian_noise, (0.04, 0.06, 0.08, 0.09, 0.10)),
    "shot_noise": (_shot_noise, (500, 250, 100, 75, 50)),
    "impulse_noise": (_impulse_noise, (0.01, 0.02, 0.03, 0.05, 0.07)),
    "defocus_blur": (_defocus_blur, ((0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1))),
    "brightness": (_brightness, (0.05, 0.1, 0.15, 0.2, 0.3)),
    "contrast": (_contrast, (0.75, 0.5, 0.4, 0.3, 0.15)),
    "pixelate": (_pixelate, (0.95, 0.9, 0.85, 0.75, 0.65)),
    "jpeg": (_jpeg, (80, 65, 58, 50, 40)),
}


def corrupted(
    images: np.ndarray, white: float, kind: str, severity: int, stream: Stream
) -> np.ndarray:
    """Of the same type. Whole levels are rounded down, as in the benchmark."""
    damage, amounts = KINDS[kind]
    x = (images / np.float32(white)).astype(np.float32).clip(0, 1)
    levels = damage(x, amounts[severity - 1], stream).clip(0, 1) * white
    # A level that nothing changed must not fall by one through rounding.
    return (levels + 1e-6 * white * (images.dtype.kind == "u")).astype(images.dtype)
