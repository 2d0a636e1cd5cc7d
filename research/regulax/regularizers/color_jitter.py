"""Random changes of light and colour."""

import jax

from regulax.config.base import hyper
from regulax.config.ranges import Uniform
from regulax.errors import InputError
from regulax.regularizers.base import Batch, Regularizer, Task
from regulax.regularizers.ops import photometry


class ColorJitter(Regularizer):
    """Change brightness, contrast and saturation, in that order, as Pillow does. Hue is kept.

    Formula: each factor is uniform on 1 plus or minus its range
    Paper: Howard 2013, Some improvements on deep CNN based image classification
    """

    order = 30
    needs_images = True
    brightness: float = hyper(0.2, at_least=0, at_most=1, neutral=0.0, search=Uniform(0.05, 0.5))
    contrast: float = hyper(0.2, at_least=0, at_most=1, neutral=0.0, search=Uniform(0.05, 0.5))
    saturation: float = hyper(0.2, at_least=0, at_most=1, neutral=0.0)

    def check(self, task: Task) -> None:
        super().check(task)
        photometry.check_channels("ColorJitter", task.shape[-1])
        if task.shape[-1] == 1 and self.saturation and not (self.brightness or self.contrast):
            raise InputError("ColorJitter would change only saturation, and the images are grey.")

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        draws = jax.random.uniform(key, (3, len(batch.inputs)), minval=-1)
        images = photometry.brightness(batch.inputs, 1 + self.brightness * draws[0])
        images = photometry.contrast(images, 1 + self.contrast * draws[1])
        return batch._replace(inputs=photometry.saturation(images, 1 + self.saturation * draws[2]))
