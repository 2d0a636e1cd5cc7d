"""Augmentation outside training, to look at."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from regulax.errors import InputError
from regulax.regularizers.base import Batch, in_order
from regulax.regularizers.catalogue import by_name
from regulax.regularizers.hooks import GENERATOR, Hooks


def augmenter(names: Sequence[str]) -> Callable[[np.ndarray, int], np.ndarray]:
    """A function of images in 0 to 1 and a seed, which applies the methods at their defaults."""
    classes = by_name(names)
    if others := [name for name, cls in classes.items() if not cls.has("on_batch")]:
        raise InputError(f"{others[0]} does not change images, so a sheet cannot show it.")
    methods = in_order(cls() for cls in classes.values())

    @jax.jit
    def augment(images: jax.Array, seed: int) -> jax.Array:
        extras = {"step": 0, "total_steps": 1, "learning_rate": 0.0, "mean": images.mean((0, 1, 2))}
        hooks = Hooks(methods, jax.random.key(seed, impl=GENERATOR), extras)
        return hooks.chain("on_batch", Batch(images, jnp.eye(len(images)))).inputs

    return lambda images, seed: np.asarray(augment(images, seed))
