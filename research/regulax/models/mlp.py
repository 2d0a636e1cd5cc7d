"""Fully connected networks."""

import flax.linen as nn
import jax

from regulax.errors import InputError
from regulax.models.layers import GLOROT, activate, dense, flatten
from regulax.models.sites import site


class MLP(nn.Module):
    """Hidden layers `dense1`, `dense2`, ..., then `logits`. Images are flattened.

    Attributes:
        hidden: The width of each hidden layer; () gives a linear model.
        activation: "relu", "tanh", "sigmoid" or "gelu".
        init_deviation: The deviation of normal initial kernels; None or 0 is Glorot uniform.
        classes: The number of outputs, which a study sets from the data.
    """

    hidden: tuple[int, ...] = (256, 256)
    activation: str = "relu"
    init_deviation: float | None = None
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if not isinstance(self.hidden, tuple | list):
            raise InputError(f"MLP takes a width per layer: write hidden=({self.hidden},).")
        init = nn.initializers.normal(self.init_deviation) if self.init_deviation else GLOROT
        x = flatten(x)
        for number, width in enumerate(self.hidden, 1):
            name = f"dense{number}"
            x = site(dense(x, width, name, init), name, "preactivation")
            x = site(activate(x, self.activation), name, dropout=0.5)
        return dense(x, self.classes, "logits", init)


class ToyMLP(nn.Module):
    """The tutorials' oversized net for two features and two classes: 214,201 parameters.

    Attributes:
        classes: It must be 2, since there is one sigmoid output.
    """

    classes: int = 2

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.classes != 2:
            raise InputError(
                "ToyMLP has one sigmoid output, so it needs data with exactly two classes."
            )
        x = flatten(x)
        layers = ((250, 0.7), (250, 0.8), (250, 0.6), (250, 0.8), (100, 0.7))
        for number, (width, rate) in enumerate(layers, 1):
            name = f"dense{number}"
            x = site(dense(x, width, name), name, "preactivation")
            x = site(nn.relu(x), name, dropout=rate)
        return dense(x, 1, "logits")
