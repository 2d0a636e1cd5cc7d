"""TrivialAugment."""

import jax
import jax.numpy as jnp

from regulax.regularizers import photometry
from regulax.regularizers.arguments import Batch, Task
from regulax.regularizers.base import Regularizer
from regulax.regularizers.warping import warp
from regulax.study.ranges import Uniform
from regulax.study.values import hyper

OPERATIONS = (
    *("identity", "rotate", "shear_x", "shear_y", "shift_x", "shift_y"),
    *("brightness", "saturation", "contrast", "sharpness"),
    *("posterize", "solarize", "autocontrast", "equalize"),
)


class TrivialAugment(Regularizer):
    """Give each image one of 14 operations at a random magnitude.

    `strength` scales the paper's wide ranges: 135 degrees, shear 0.99, shifts of 32 pixels or the
    image's side, factors of 0.01 to 1.99, down to 2 bits. Warps are bilinear, about the centre.

    Formula: operation ~ uniform, magnitude ~ uniform(-1, 1) x strength
    Paper: Müller and Hutter 2021, TrivialAugment
    """

    order = 30
    needs_images = True
    strength: float = hyper(1.0, at_least=0, at_most=1, search=Uniform(0.1, 1.0))
    probability: float = hyper(1.0, at_least=0, at_most=1, neutral=0.0)

    def check(self, task: Task) -> None:
        super().check(task)
        photometry.check_channels("TrivialAugment", task.shape[-1])

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        which, amount, chance = jax.random.uniform(key, (3, len(batch.inputs)))
        operation = (which * len(OPERATIONS)).astype(int) * (chance < self.probability)
        magnitude = (2 * amount - 1) * self.strength
        return batch._replace(inputs=self.transform(batch.inputs, operation, magnitude))

    @staticmethod
    def transform(images: jax.Array, operation: jax.Array, magnitude: jax.Array) -> jax.Array:
        """Every operation runs on the whole batch, with no effect where it was not drawn."""
        drawn = {name: operation == index for index, name in enumerate(OPERATIONS)}
        amount = {name: jnp.where(chosen, magnitude, 0) for name, chosen in drawn.items()}
        turn = jnp.deg2rad(135 * amount["rotate"])
        cos, sin = jnp.cos(turn), jnp.sin(turn)
        matrices = jnp.array(
            [[cos, sin + 0.99 * amount["shear_y"]], [0.99 * amount["shear_x"] - sin, cos]]
        )
        reach = jnp.minimum(32, jnp.array(images.shape[1:3]))
        shifts = jnp.round(reach * jnp.stack([amount["shift_y"], amount["shift_x"]], axis=1))
        images = warp(images, matrices.transpose(2, 0, 1), shifts, "constant")
        for name in ("brightness", "saturation", "contrast", "sharpness"):
            images = getattr(photometry, name)(images, 1 + 0.99 * amount[name])
        replacements = {
            "posterize": photometry.posterize(images, 8 - jnp.round(6 * jnp.abs(magnitude))),
            "solarize": photometry.solarize(images, 1 - jnp.abs(magnitude)),
            "autocontrast": photometry.autocontrast(images),
            "equalize": photometry.equalize(images),
        }
        for name, changed in replacements.items():
            images = jnp.where(drawn[name][:, None, None, None], changed, images)
        return images
