"""Augmentations that move pixels. Each is drawn per example."""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from regulax.config.base import hyper
from regulax.config.ranges import Choice, Uniform
from regulax.errors import InputError
from regulax.models.layers import stored
from regulax.models.sites import Site
from regulax.regularizers.base import Batch, Regularizer, Task
from regulax.regularizers.ops.views import CROP, CROPS, View
from regulax.regularizers.ops.warping import Fill, Size, resized, warp

_ATTEMPTS = 10


class Flip(Regularizer):
    """Mirror images. It hurts where the mirror image is another class, as with digits.

    Formula: each chosen axis is reversed with probability `probability`
    Paper: Krizhevsky, Sutskever and Hinton 2012, ImageNet classification with deep CNNs

    Attributes:
        horizontal, vertical: Whether left and right, and top and bottom, may be swapped.
        probability: The chance of a flip, per image and axis.
    """

    order = 10
    needs_images = True
    horizontal: bool = True
    vertical: bool = False
    probability: float = hyper(0.5, at_least=0, at_most=1, neutral=0.0)

    def validate(self) -> None:
        if not (self.horizontal or self.vertical):
            raise InputError("Flip would do nothing: set horizontal or vertical.")

    def in_words(self, sites: Sequence[Site]) -> str:
        axes = ["horizontal"] * self.horizontal + ["vertical"] * self.vertical
        return f"Random {' and '.join(axes)} flips, with probability {self.probability:g}"

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        images = batch.inputs
        chosen = stored(jax.random.uniform(key, (2, len(images), 1, 1, 1))) < self.probability
        if self.horizontal:
            images = jnp.where(chosen[0], images[:, :, ::-1], images)
        if self.vertical:
            images = jnp.where(chosen[1], images[:, ::-1], images)
        return batch._replace(inputs=images)

    def views(self) -> dict[View, float] | None:
        across, down = self.probability * self.horizontal, self.probability * self.vertical
        chances = np.outer([1 - down, down], [1 - across, across]).ravel().tolist()
        names = (), ("mirrored",), ("upside down",), ("mirrored", "upside down")
        return dict(zip(names, chances, strict=True)) if type(self) is Flip else None


class CropBank(Regularizer):
    """Show some images as one of two fixed crops, which a frozen stem computes only once.

    Formula: the top left or bottom right 80% of each side, enlarged to the whole
    Paper: Krizhevsky, Sutskever and Hinton 2012, who test on fixed corner crops

    Attributes:
        probability: The chance that an image is cropped.
    """

    order = 20
    needs_images = True
    probability: float = hyper(2 / 3, at_least=0, at_most=1, neutral=0.0)

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        images = batch.inputs
        draws = stored(jax.random.uniform(key, (len(images), 1, 1, 1))) * len(CROPS)
        chosen = [draws < self.probability * number for number in range(1, len(CROPS) + 1)]
        crops = [crop(images) for crop in CROPS.values()]
        return batch._replace(inputs=jnp.select(chosen, crops, images))

    def views(self) -> dict[View, float] | None:
        crops: dict[View, float] = {(name,): self.probability / len(CROPS) for name in CROPS}
        return {(): 1 - self.probability} | crops if type(self) is CropBank else None

    def in_words(self, sites: Sequence[Site]) -> str:
        return (
            f"A fixed bank of crops: with probability {self.probability:.2g}, the "
            f"{' or '.join(CROPS)} {CROP:.0%} of each side, enlarged to the whole"
        )


class Affine(Regularizer):
    """Rotate, shift, zoom and shear about the centre, each uniformly within its range.

    A range of None is 0, unless all four are: then they are 10 degrees, 0.1, 0.1 and no shear.

    Formula: output(p) = input(rotate(shift + shear(zoom(p)))), bilinear
    Paper: Simard, Steinkraus and Platt 2003, Best practices for convolutional neural networks

    Attributes:
        rotation, shear: The largest angle either way, in degrees.
        shift, zoom: The largest change either way, as a fraction of the side, drawn per axis.
        fill: What lies beyond the edge: "nearest", "constant", "reflect" or "wrap".
        fill_value: The pixel value for "constant", where 0 is black and 1 white.
    """

    order = 20
    needs_images = True
    rotation: float | None = hyper(
        None, at_least=0, at_most=180, neutral=0.0, search=Uniform(0, 20)
    )
    shift: float | None = hyper(None, at_least=0, at_most=1, neutral=0.0, search=Uniform(0.02, 0.2))
    zoom: float | None = hyper(None, at_least=0, below=1, neutral=0.0, search=Uniform(0, 0.2))
    shear: float | None = hyper(None, at_least=0, below=90)
    fill: Fill = "nearest"
    fill_value: float = 0.0

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        draws = stored(jax.random.uniform(key, (6, len(batch.inputs)), minval=-1))
        return batch._replace(inputs=self.transform(batch.inputs, draws))

    @property
    def ranges(self) -> tuple[float, ...]:
        given = (self.rotation, self.shift, self.zoom, self.shear)
        ranges = (10.0, 0.1, 0.1, 0.0) if all(r is None for r in given) else given
        return tuple(0.0 if r is None else r for r in ranges)

    def in_words(self, sites: Sequence[Site]) -> str:
        forms = (
            "rotation by {:g} degrees",
            "shift by {:.1%}",
            "zoom by {:.1%}",
            "shear by {:g} degrees",
        )
        used = [form.format(r) for form, r in zip(forms, self.ranges, strict=True) if r]
        return f"Random warps of up to, either way: {', '.join(used) or 'none'}; fill {self.fill}"

    def transform(self, images: jax.Array, draws: jax.Array) -> jax.Array:
        """Apply draws in -1 to 1: rotation, two shifts, two zooms (rows first), and shear."""
        rotation, shift, zoom, shear = self.ranges
        turn, slant = jnp.deg2rad(rotation * draws[0]), jnp.deg2rad(shear * draws[5])
        down, right = shift * draws[1] * images.shape[1], shift * draws[2] * images.shape[2]
        tall, wide = 1 + zoom * draws[3], 1 + zoom * draws[4]
        cos, sin = jnp.cos(turn), jnp.sin(turn)
        row = [cos * tall, -jnp.sin(turn + slant) * wide]
        column = [sin * tall, jnp.cos(turn + slant) * wide]
        matrices = jnp.array([row, column])
        shifts = jnp.array([cos * down - sin * right, sin * down + cos * right])
        return warp(images, matrices.transpose(2, 0, 1), shifts.T, self.fill, self.fill_value)


class Crop(Regularizer):
    """Pad each image, then cut a window of the original size from anywhere.

    Formula: a shift by whole pixels, uniform from -padding to padding on each axis
    Paper: Lee, Xie, Gallagher, Zhang and Tu 2015, Deeply-supervised nets

    Attributes:
        padding: Pixels added on every side, fewer than the image's shorter side; 0 changes nothing.
        fill: "constant" pads with black, and "reflect" with the mirror image.
    """

    order = 20
    needs_images = True
    padding: int = hyper(4, at_least=0, neutral=0, search=Choice(1, 2, 4))
    fill: Literal["constant", "reflect"] = "constant"

    def check(self, task: Task) -> None:
        super().check(task)
        if self.padding >= min(task.shape[:2]):
            raise InputError(f"{self!r} could cut away the whole of a {task.shape[:2]} image.")

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        images, margin = batch.inputs, (self.padding, self.padding)
        padded = jnp.pad(images, ((0, 0), margin, margin, (0, 0)), self.fill)
        corners = stored(jax.random.randint(key, (len(images), 2), 0, 2 * self.padding + 1))

        def window(image: jax.Array, corner: jax.Array) -> jax.Array:
            return jax.lax.dynamic_slice(image, (corner[0], corner[1], 0), images.shape[1:])

        return batch._replace(inputs=jax.vmap(window)(padded, corners))


class RandomResizedCrop(Regularizer):
    """Cut a box of random area and shape from each image, and enlarge it to the whole.

    On square images, the boxes are those of torchvision: the first of ten draws that fits, or else
    the whole image. On others, `ratio` counts from the image's own shape.

    Formula: area uniform from scale to 1, and width / height log-uniform from 1 / ratio to ratio
    Paper: Szegedy et al. 2015, Going deeper with convolutions

    Attributes:
        scale: The smallest share of the image's area.
        ratio: The most that a box is stretched, either way.
    """

    order = 20
    needs_images = True
    scale: float = hyper(0.08, above=0, at_most=1, neutral=1.0, search=Uniform(0.08, 0.9))
    ratio: float = hyper(4 / 3, at_least=1, neutral=1.0)

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        return batch._replace(inputs=self.crops(batch.inputs, key, batch.inputs.shape[1:3]))

    def crops(self, images: jax.Array, key: jax.Array, size: Size) -> jax.Array:
        """At any size, for a subclass whose model takes smaller images than are stored."""
        starts, sides = stored(self.boxes(key, len(images), images.shape[1:3]))
        return resized(images, starts, sides, size)

    def boxes(self, key: jax.Array, count: int, size: Size) -> tuple[jax.Array, jax.Array]:
        """Their starts and their sides, as (rows, columns)."""
        shaping, placing = jax.random.split(key)
        draws, whole = jax.random.uniform(shaping, (2, count, _ATTEMPTS, 1)), jnp.array(size)
        area, ratio = self.scale + (1 - self.scale) * draws[0], self.ratio ** (2 * draws[1] - 1)
        tried = jnp.round(whole * jnp.sqrt(area * jnp.dstack([1 / ratio, ratio]))).astype(int)
        fits = ((tried > 0) & (tried <= whole)).all(-1)
        sides = jnp.where(fits.any(1)[:, None], tried[jnp.arange(count), fits.argmax(1)], whole)
        return jax.random.randint(placing, (count, 2), 0, whole - sides + 1), sides

    def in_words(self, sites: Sequence[Site]) -> str:
        return (
            f"Random resized crops of {self.scale:.0%} to 100% of the area, with aspect ratios "
            f"from {1 / self.ratio:.3g} to {self.ratio:.3g}"
        )
