"""One image file to upright, opaque pixels, at the depth that it was saved with."""

import functools
import io
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ImageFile import ImageFile as Opened

from regulax.data.examples import ImageFile
from regulax.errors import InputError

pi_heif.register_heif_opener()

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".heic", ".heif", ".avif", ".jp2", ".pbm", ".pgm", ".ppm"),
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF", "JPEG2000")
_MAX_PIXELS = 150_000_000
_TOO_LARGE = f"past the limit of {_MAX_PIXELS // 10**6} megapixels"
_WHITE = 65535
_TAG = ExifTags.Base


def is_image_name(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def opens(path: Path) -> bool:
    """Whether a file holds an image, whatever its name."""
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def upright_size(file: ImageFile) -> tuple[int, int]:
    """(height, width) of what `decode` would give, from the header where the format allows."""
    with _open(file) as image:
        # Pillow has already turned a TIFF's size.
        turned = image.format != "TIFF" and image.getexif().get(_TAG.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if turned else (image.height, image.width)


def decode(file: ImageFile, channels: int | None = 3) -> Image.Image | np.ndarray:
    """An L or RGB image, or an array (h, w, c) where that would lose precision or a band.

    With 4 `channels`, a fourth band is data. With 1 or 3 it is transparency, and with None it must
    look like transparency.
    """
    if channels == 4:
        if (bands := _four_bands(file)) is None:
            raise ValueError("it has no fourth band")
        return bands
    try:
        return _opaque(file, doubt_alpha=channels is None)
    except OSError:
        if (whole := _without_end_marker(file)) is None:
            raise
        return whole


def _opaque(file: ImageFile, doubt_alpha: bool = False) -> Image.Image | np.ndarray:
    with _open(file) as image:
        layout = _layout(image)
        # Only TIFF is commonly used for more bands than colour; other formats define transparency.
        if doubt_alpha and image.format == "TIFF" and (image.mode == "RGBA" or "RGBX" in layout):
            _check_transparency(file)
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


def _without_end_marker(file: ImageFile) -> Image.Image | np.ndarray | None:
    """A JPEG that stops early has all its pixels if none of them depends on what would follow."""
    with _stream(file) as stream:
        content = stream.read()
    if not content.startswith(b"\xff\xd8") or not _has_all_scans(content):
        return None
    endings = (filler * 64 + b"\xff\xd9" for filler in (b"\x00", b"\xaa"))
    first, second = (_opaque(functools.partial(io.BytesIO, content + end)) for end in endings)
    return first if np.array_equal(np.asarray(first), np.asarray(second)) else None


def _has_all_scans(jpeg: bytes) -> bool:
    """A progressive file that stops between two scans decodes well, but blurred."""
    picture = jpeg.rpartition(b"\xff\xd9")[2]  # what follows an embedded preview
    begun, finished = set(), set()
    for scan in re.finditer(
        rb"\xff\xda\x00(?:\x08(.{6})|\x0a(.{8})|\x0c(.{10})|\x0e(.{12}))", picture, re.S
    ):
        *header, start, end, bits = scan[scan.lastindex or 0]
        begun |= set(channels := header[1::2])
        if bits % 16 == 0:
            finished |= set(itertools.product(channels, range(start, end + 1)))
    return len(finished) == 64 * len(begun) > 0


def _four_bands(file: ImageFile) -> np.ndarray | None:
    with _open(file) as image:
        layout = _layout(image).replace("RGBX", "RGBA")
        if image.mode == "RGBA" and ";16" not in layout:
            return np.asarray(_upright(image))
    if not layout.startswith("RGBA"):
        return None
    return _deep_color(file, layout) if ";16" in layout else _decode_as(file, layout)


def _check_transparency(file: ImageFile) -> None:
    """Transparency is mostly all or nothing, or else of a few levels."""
    if (bands := _four_bands(file)) is None:
        return
    band = bands[..., 3]
    if ((band == 0) | (band == np.iinfo(band.dtype).max)).mean() < 0.5 and len(np.unique(band)) > 8:
        raise InputError(
            f"The fourth band of {file if isinstance(file, str) else 'a TIFF'} looks like "
            "data, such as infrared, and not like transparency. Say which it is: --color bands "
            "keeps all four, and --color rgb takes it for transparency."
        )


def _stream(file: ImageFile) -> BinaryIO:
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    return Path(file).open("rb") if isinstance(file, str) else file()


@contextmanager
def _open(file: ImageFile) -> Iterator[Opened]:
    with _stream(file) as stream:
        try:
            image = Image.open(stream, formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError(
                "empty, damaged or not an image in a supported form (give other bands as an npz)"
            ) from None
        except Image.DecompressionBombError:
            raise ValueError(_TOO_LARGE) from None
        _choose_page(image)
        if image.width * image.height > _MAX_PIXELS:
            raise ValueError(f"{image.height} x {image.width} pixels, {_TOO_LARGE}")
        tags = getattr(image, "tag_v2", {})
        planar = tags.get(_TAG.PlanarConfiguration) == 2 and len(image.getbands()) > 1
        if planar and tags.get(_TAG.BitsPerSample, (8,))[0] > 8:
            raise ValueError(
                "a 16-bit TIFF with a plane per colour; save it interleaved, or as PNG"
            )
        yield image


def _choose_page(image: Opened) -> None:
    """Phones and scanners add previews or depth maps to a picture. Other pages are refused."""
    if image.format in ("MPO", "HEIF") or not getattr(image, "is_animated", False):
        return
    pages = ImageSequence.Iterator(image) if image.format == "TIFF" else (image, image)
    areas = [page.width * page.height for page in pages]
    largest = max(areas)
    if sum(4 * area > 3 * largest for area in areas) > 1:
        raise ValueError("a multi-page stack or animation; save each page as its own file")
    image.seek(areas.index(largest))


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _layout(image: Opened) -> str:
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
    inverted = getattr(image, "tag_v2", {}).get(_TAG.PhotometricInterpretation) == 0
    return _WHITE - pixels if inverted else pixels


def _deep_color(file: ImageFile, layout: str) -> np.ndarray:
    """Pillow keeps each sample's high byte. Told the opposite byte order, it keeps the low one."""
    if layout == "LA;16B":
        return np.ascontiguousarray(_decode_as(file, "RGBA")).view(">u2").astype(np.uint16)
    if layout.startswith("RGBa"):  # already multiplied by its opacity, so the paper only adds
        pixels = _deep_color(file, layout.upper())
        return np.minimum(pixels[..., :3], pixels[..., 3:]) + (_WHITE - pixels[..., 3:])
    big_endian = layout.endswith("B") or (layout.endswith("N") and sys.byteorder == "big")
    high = _decode_as(file, layout).astype(np.uint16)
    return high << 8 | _decode_as(file, layout[:-1] + ("L" if big_endian else "B"))


def _decode_as(file: ImageFile, layout: str) -> np.ndarray:
    with _open(file) as image:
        if layout.startswith("RGBA"):
            image._mode = "RGBA"  # Pillow would drop a band of unspecified meaning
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
