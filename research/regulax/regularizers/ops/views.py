"""Fixed views of images. There are few, so what a frozen stem makes of each can be cached."""

import functools

import jax
import jax.numpy as jnp

from regulax.regularizers.ops.warping import warp

CROP = 0.8  # of each side


def _corner(side: int, images: jax.Array) -> jax.Array:
    shifts = side * (1 - CROP) / 2 * jnp.array([images.shape[1:3]] * len(images))
    return warp(images, jnp.tile(CROP * jnp.eye(2), (len(images), 1, 1)), shifts, "nearest")


FLIPS = {"mirrored": lambda x: x[:, :, ::-1], "upside down": lambda x: x[:, ::-1]}
CROPS = {"top left": functools.partial(_corner, -1), "bottom right": functools.partial(_corner, 1)}

View = tuple[str, ...]  # names from those two, applied in turn


def seen_as(view: View, images: jax.Array) -> jax.Array:
    return functools.reduce(lambda x, name: (FLIPS | CROPS)[name](x), view, images)
