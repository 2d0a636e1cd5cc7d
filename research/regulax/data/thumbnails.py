"""An example as a small image for people to look at."""

import contextlib

import numpy as np
from PIL import Image

from regulax.data.dataset import Dataset, read_rows
from regulax.data.decoding import decode

_SIDE = 192
_CLEAR_ENOUGH = 112


def thumbnail(dataset: Dataset, row: int) -> Image.Image:
    """Grey or RGB, never enlarged, and without the metadata of its file."""
    pixels = read_rows(dataset.inputs, np.array([row]))[0] * float(dataset.scale)
    pixels = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]
    image = Image.fromarray(np.rint(255 * pixels.clip(0, 1)).astype(np.uint8))
    # Nobody can judge a label at the 48 pixels that suit a small model.
    if dataset.root is not None and max(image.size) < _CLEAR_ENOUGH:
        # The file may have gone since it was decoded, and decoders raise errors of every type.
        with contextlib.suppress(Exception):
            original = decode(f"{dataset.root}/{dataset.places_of([row])[0]}")
            image = original if isinstance(original, Image.Image) else image
    image.thumbnail((_SIDE, _SIDE))
    return Image.fromarray(np.asarray(image))
