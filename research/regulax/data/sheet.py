"""A contact sheet: a row per example, with its augmented forms beside it."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from regulax.data.dataset import Dataset
from regulax.data.examples import TRAIN
from regulax.errors import InputError

Augment = Callable[[np.ndarray, int], np.ndarray]

_MIN_ROWS, _MAX_ROWS = 8, 40
_CELL, _GAP, _CAPTION_WIDTH = 96, 4, 170
_PAPER = (235, 235, 235)


def sheet_examples(dataset: Dataset) -> tuple[np.ndarray, list[str]]:
    """Training images in [0, 1] and their classes: as many of each class as fill a sheet."""
    if not dataset.is_image:
        raise InputError("A contact sheet shows images, but this data holds feature vectors.")
    usable = (dataset.origins == TRAIN) & ~dataset.left_out
    each = -(-_MIN_ROWS // len(dataset.classes))
    labels = range(min(len(dataset.classes), _MAX_ROWS))
    rows = np.concatenate([np.flatnonzero(usable & (dataset.labels == i))[:each] for i in labels])
    images = np.asarray(dataset.inputs[rows] * dataset.scale, np.float32)
    return images, [dataset.classes[label] for label in dataset.labels[rows]]


def contact_sheet(
    images: np.ndarray, captions: Sequence[str], augment: Augment, variants: int = 7
) -> Image.Image:
    """`augment(images, seed)` gives each column after the first."""
    columns = [images, *(np.asarray(augment(images, seed)) for seed in range(variants))]
    # Dim images would all look black.
    peak = float(images.max())
    gain = 1 / peak if 0 < peak < 0.5 else 1
    zoom = _CELL / max(images.shape[1:3])
    height, width = (max(1, round(side * zoom)) for side in images.shape[1:3])
    across, down = width + _GAP, max(height, 14) + _GAP
    size = (_CAPTION_WIDTH + len(columns) * across, _GAP + len(images) * down)
    sheet = Image.new("RGB", size, _PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    resampling = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BILINEAR
    for row, caption in enumerate(captions):
        top = _GAP + row * down
        pen.text((2 * _GAP, top + max(0, height // 2 - 8)), caption[:22], "black", font)
        for number, column in enumerate(columns):
            cell = _visible(column[row] * gain).resize((width, height), resampling)
            sheet.paste(cell, (_CAPTION_WIDTH + number * across, top))
    return sheet


def _visible(image: np.ndarray) -> Image.Image:
    """The first three channels as colour, or else the first as grey."""
    shown = image[..., :3] if image.shape[-1] >= 3 else image[..., 0]
    return Image.fromarray(np.rint(shown.clip(0, 1) * 255).astype(np.uint8))
