"""Changes of light and colour, and the policies that draw among those and warps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import Uniform
from regulax.errors import InputError
from regulax.models.layers import stored
from regulax.regularizers.base import Batch, Params, Pass, Regularizer, Task
from regulax.regularizers.ops import photometry
from regulax.regularizers.ops.warping import warp

OPERATIONS = (
    *("identity", "rotate", "shear_x", "shear_y", "shift_x", "shift_y"),
    *("brightness", "saturation", "contrast", "sharpness"),
    *("posterize", "solarize", "autocontrast", "equalize"),
)


class _OnColours(Regularizer):
    order = 30
    needs_images = True

    def check(self, task: Task) -> None:
        super().check(task)
        if (count := task.shape[-1]) not in (1, 3):
            name = type(self).__name__
            raise InputError(f"{name} needs grey or RGB images, and these have {count} channels.")


class ColorJitter(_OnColours):
    """Change brightness, contrast and saturation, in that order, as Pillow does. Hue is kept.

    Formula: each factor is uniform on 1 plus or minus its range
    Paper: Howard 2013, Some improvements on deep CNN based image classification

    Attributes:
        brightness, contrast, saturation: The range of each image's factor; 0 changes nothing.
    """

    brightness: float = hyper(0.2, at_least=0, at_most=1, neutral=0.0, search=Uniform(0.05, 0.5))
    contrast: float = hyper(0.2, at_least=0, at_most=1, neutral=0.0, search=Uniform(0.05, 0.5))
    saturation: float = hyper(0.2, at_least=0, at_most=1, neutral=0.0)

    def check(self, task: Task) -> None:
        super().check(task)
        if task.shape[-1] == 1 and self.saturation and not (self.brightness or self.contrast):
            raise InputError("ColorJitter would change only saturation, and the images are grey.")

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        draws = stored(jax.random.uniform(key, (3, len(batch.inputs)), minval=-1))
        images = photometry.brightness(batch.inputs, 1 + self.brightness * draws[0])
        images = photometry.contrast(images, 1 + self.contrast * draws[1])
        return batch._replace(inputs=photometry.saturation(images, 1 + self.saturation * draws[2]))


class TrivialAugment(_OnColours):
    """Give each image one of 14 operations at a random magnitude.

    The paper's wide ranges are 135 degrees, shear 0.99, shifts of 32 pixels or the image's
    side, factors of 0.01 to 1.99, down to 2 bits. Warps are bilinear, about the centre.

    Formula: operation ~ uniform, magnitude ~ uniform(-1, 1) x strength
    Paper: Müller and Hutter 2021, TrivialAugment

    Attributes:
        strength: The share of those ranges that is used. Autocontrast and equalize act even at 0.
        probability: The chance that an image gets an operation, which may be the identity.
    """

    strength: float = hyper(1.0, at_least=0, at_most=1, search=Uniform(0.1, 1.0))
    probability: float = hyper(1.0, at_least=0, at_most=1, neutral=0.0)

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        which, amount, chance = stored(jax.random.uniform(key, (3, len(batch.inputs))))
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


class RandAugment(_OnColours):
    """Give each image several of TrivialAugment's 14 operations, all at one magnitude.

    The ranges are torchvision's: 30 degrees, shear 0.3, shifts of 45% of the side, factors
    of 0.1 to 1.9, down to 4 bits. The sign is random, and warps are bilinear.

    Formula: count x (operation ~ uniform, at magnitude / 30 of its range)
    Paper: Cubuk, Zoph, Shlens and Le 2020, RandAugment

    Attributes:
        count: Operations per image, drawn with replacement; 0 changes nothing.
        magnitude: 30 is the whole of each range. Autocontrast and equalize act even at 0.
    """

    count: int = hyper(2, at_least=0, at_most=10, neutral=0)
    magnitude: float = hyper(9.0, at_least=0, at_most=30, search=Uniform(1.0, 15.0))

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        reach = self.reach(*batch.inputs.shape[1:3]) * self.magnitude / 30

        def once(images: jax.Array, draws: jax.Array) -> tuple[jax.Array, None]:
            operation = (draws[0] * len(OPERATIONS)).astype(int)
            signed = jnp.where(draws[1] < 0.5, -1, 1) * reach[operation]
            return TrivialAugment.transform(images, operation, signed), None

        draws = stored(jax.random.uniform(key, (self.count, 2, len(batch.inputs))))
        return batch._replace(inputs=jax.lax.scan(once, batch.inputs, draws)[0])

    @staticmethod
    def reach(height: int, width: int) -> jax.Array:
        """Each operation's range, as a share of TrivialAugment's."""
        shares = {"rotate": 30 / 135, "posterize": 4 / 6, "solarize": 1.0}
        shares |= dict.fromkeys(("shear_x", "shear_y"), 0.3 / 0.99)
        for name, side in (("shift_x", width), ("shift_y", height)):
            shares[name] = 150 / 331 * side / min(32, side)
        return jnp.array([shares.get(name, 0.9 / 0.99) for name in OPERATIONS])


class AugMix(_OnColours):
    """Blend each image with chains of random operations, and ask for like predictions on all.

    The nine operations are the paper's, none of which is among the corruptions that test it. A step
    costs three passes, each with its own batch statistics. Warps are about the centre.

    Formula: loss(x) + consistency x JS(p(x), p(x'), p(x'')), x' = (1 - m) x + m sum w_i chain_i(x)
    Paper: Hendrycks, Mu, Cubuk, Zoph, Gilmer and Lakshminarayanan 2020, AugMix

    Attributes:
        severity: 10 is the whole of each range: 30 degrees, shear 0.3, a third of the side.
        consistency: The weight of the Jensen-Shannon term. None trains on one blend, in one pass.
        width: The number of chains. Their weights are Dirichlet(1), and m is uniform.
        depth: The most operations in a chain. Each chain has from 1 to that many.
    """

    spelling = "augmix"
    severity: float = hyper(3.0, at_least=0.1, at_most=10, search=Uniform(1.0, 6.0))
    consistency: float | None = hyper(12.0, at_least=0, neutral=0.0)
    width: int = hyper(3, at_least=1, at_most=10)
    depth: int = hyper(3, at_least=1, at_most=10)

    def check(self, task: Task) -> None:
        super().check(task)
        if self.consistency is not None and (not task.classes or task.sites[0].shape != task.shape):
            raise InputError(
                "AugMix's consistency term needs classes, and a net without a frozen stem. "
                "Use rx.AugMix(consistency=None)."
            )

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        if self.consistency is None:
            return batch._replace(inputs=self.blend(batch.inputs, key))
        return batch

    def objective(
        self, forward: Callable[..., Pass], params: Params, batch: Batch, key: jax.Array
    ) -> Pass:
        clean = forward(params, batch)
        if self.consistency is None:
            return clean
        blends = jnp.split(self.blend(jnp.concatenate([batch.inputs] * 2), key), 2)
        others = (forward(params, batch._replace(inputs=x), n) for n, x in enumerate(blends, 1))
        logs = jax.nn.log_softmax(jnp.stack([clean.logits, *(own.logits for own in others)]))
        mean = jax.nn.logsumexp(logs, 0) - jnp.log(3)
        divergence = (jnp.exp(logs) * (logs - mean)).sum(2).mean(0)
        return clean._replace(losses=clean.losses + self.consistency * divergence)

    def blend(self, images: jax.Array, key: jax.Array) -> jax.Array:
        shape, (height, width) = (self.width, len(images)), images.shape[1:3]
        stepping, weighing = jax.random.split(key)
        lengths, weights, shares = stored(jax.random.uniform(weighing, (3, *shape), minval=1e-7))
        # Each operation's range, as a share of TrivialAugment's.
        reach = {"rotate": 30 / 135, "solarize": 1.0, "autocontrast": 0.0, "equalize": 0.0}
        reach |= dict.fromkeys(("shear_x", "shear_y"), 0.3 / 0.99) | {"posterize": 0.0}
        reach |= {"shift_x": width / 3 / min(32, width), "shift_y": height / 3 / min(32, height)}
        names = jnp.array([*map(OPERATIONS.index, reach)])

        def once(chains: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            place, (which, amount, sign) = step
            chosen, level = (
                (which * len(reach)).astype(int),
                (0.1 + amount * (self.severity - 0.1)) / 10,
            )
            magnitude = jnp.where(sign < 0.5, -1, 1) * level * jnp.array([*reach.values()])[chosen]
            is_poster = names[chosen] == OPERATIONS.index("posterize")  # it keeps at most 4 bits
            magnitude = jnp.where(is_poster, (4 + jnp.floor(4 * level)) / 6, magnitude)
            operation = names[chosen] * (place <= lengths.ravel() * self.depth)
            return TrivialAugment.transform(chains, operation, magnitude), None

        draws = stored(jax.random.uniform(stepping, (self.depth, 3, lengths.size)))
        chains = jnp.concatenate([images] * self.width)
        chains = jax.lax.scan(once, chains, (jnp.arange(self.depth), draws))[0]
        weights = jnp.log(weights) / jnp.log(weights).sum(0)  # exponential draws, normalized
        mixed = (weights[..., None, None, None] * chains.reshape(*shape, *images.shape[1:])).sum(0)
        return images + shares[0, :, None, None, None] * (mixed - images)
