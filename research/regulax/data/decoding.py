"""One image file to upright, opaque pixels, at the depth that it was saved with."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from regulax.data import examples
from regulax.data.limits import MAX_PIXELS

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".pgm", ".ppm"),
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_TOO_LARGE = f"past the limit of {MAX_PIXELS // 10**6} megapixels"
_WHITE = 65535


def is_image_name(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def upright_size(file: examples.ImageFile) -> tuple[int, int]:
    """(height, width) of what `decode` would give, from the header where the format allows."""
    with _open(file) as image:
        # Pillow has already turned a TIFF's size.
        turned = image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8)
        return (image.width, image.height) if turned else (image.height, image.width)


def decode(file: examples.ImageFile) -> Image.Image | np.ndarray:
    """An L or RGB image, or a uint16 array (h, w, c) where 8 bits would lose precision."""
    with _open(file) as image:
        layout = _layout(image)
        if image.mode.startswith(("I", "F")):
            return _on_white(_deep_grey(_upright(image)), image.info.get("transparency"))
        if layout.endswith((";16B", ";16L", ";16N")) and image.mode in ("RGB", "RGBA"):
            return _on_white(_deep_color(file, layout), image.info.get("transparency"))
        _upright(image)
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


@contextmanager
def _open(file: examples.ImageFile) -> Iterator[ImageFile.ImageFile]:
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    with Path(file).open("rb") if isinstance(file, str) else file() as stream:
        try:
            image = Image.open(stream, formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError("empty, damaged or not an image in a supported form") from None
        except Image.DecompressionBombError:
            raise ValueError(_TOO_LARGE) from None
        _check(image)
        yield image


def _check(image: ImageFile.ImageFile) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.height} x {image.width} pixels, {_TOO_LARGE}")
    # A phone's JPEG (MPO) carries previews or depth maps after the photo itself.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise ValueError("a multi-page stack or animation; save each page as its own file")
    tags = getattr(image, "tag_v2", {})
    planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(image.getbands()) > 1
    if planar and tags.get(ExifTags.Base.BitsPerSample, (8,))[0] > 8:
        raise ValueError("a 16-bit TIFF with a plane per colour; save it interleaved, or as PNG")


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _layout(image: ImageFile.ImageFile) -> str:
    """How a PNG or TIFF stores its samples, such as "RGB;16B"."""
    if image.format not in ("PNG", "TIFF"):
        return image.mode
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _deep_grey(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)[..., None]
    white = 1 if image.mode == "F" else _WHITE
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"values from {values.min():g} to {values.max():g}, outside 0 to {white}; "
            "give such images as arrays in an npz file"
        )
    pixels = (np.rint(values * _WHITE) if image.mode == "F" else values).astype(np.uint16)
    # Pillow inverts a TIFF whose zero is white only up to 8 bits.
    inverted = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    return _WHITE - pixels if inverted else pixels


def _deep_color(file: examples.ImageFile, layout: str) -> np.ndarray:
    """Pillow keeps each sample's high byte. Told the opposite byte order, it keeps the low one."""
    if layout == "LA;16B":
        return np.ascontiguousarray(_decode_as(file, "RGBA")).view(">u2").astype(np.uint16)
    if layout.startswith("RGBa"):  # already multiplied by its opacity, so the paper only adds
        pixels = _deep_color(file, layout.upper())
        return np.minimum(pixels[..., :3], pixels[..., 3:]) + (_WHITE - pixels[..., 3:])
    big_endian = layout.endswith("B") or (layout.endswith("N") and sys.byteorder == "big")
    high = _decode_as(file, layout).astype(np.uint16)
    return high << 8 | _decode_as(file, layout[:-1] + ("L" if big_endian else "B"))


def _decode_as(file: examples.ImageFile, layout: str) -> np.ndarray:
    with _open(file) as image:
        image.tile = [
            tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
            for tile in image.tile
        ]
        return np.asarray(_upright(image))


def _on_white(pixels: np.ndarray, transparent: int | tuple[int, ...] | None) -> np.ndarray:
    if pixels.shape[-1] in (2, 4):
        opacity = pixels[..., -1:] / np.float32(_WHITE)
        return np.rint(_WHITE - (_WHITE - pixels[..., :-1]) * opacity).astype(np.uint16)
    if transparent is not None:
        pixels[(pixels == transparent).all(axis=-1)] = _WHITE
    return pixels
