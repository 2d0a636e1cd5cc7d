"""Small convolutional networks. Each pools before its ReLU: the same function, for less work."""

import flax.linen as nn
import jax

from regulax.errors import unknown
from regulax.models.layers import HE, average_pool, conv, dense, flatten, max_pool
from regulax.models.sites import site


class CNN(nn.Module):
    """A general net: 3x3 convolutions, each halving the image while it can, then a dense layer.

    Attributes:
        channels: The width of each convolution, `conv1`, `conv2`, ...
        hidden: The width of `dense1`.
        classes: The number of outputs, which a study sets from the data.
    """

    channels: tuple[int, ...] = (16, 32, 64)
    hidden: int = 128
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for number, width in enumerate(self.channels, 1):
            name = f"conv{number}"
            x = site(conv(x, width, 3, name), name, "preactivation")
            x = max_pool(x) if min(x.shape[1:3]) >= 4 else x
            x = site(nn.relu(x), name, dropout=0.1)
        x = site(dense(flatten(x), self.hidden, "dense1"), "dense1", "preactivation")
        x = site(nn.relu(x), "dense1", dropout=0.5)
        return dense(x, self.classes, "logits")


class SceneCNN(nn.Module):
    """The tutorials' net for 15-Scene: 74,575 parameters at 28x28 grey with 15 classes.

    Attributes:
        classes: The number of outputs, which a study sets from the data.
    """

    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = site(conv(x, 32, 2, "conv1", "VALID", kernel_init=HE), "conv1", "preactivation")
        x = site(nn.relu(max_pool(x)), "conv1", dropout=0.25)
        x = site(conv(x, 64, 2, "conv2"), "conv2", "preactivation")
        x = site(nn.relu(x), "conv2", dropout=0.25)
        x = site(conv(x, 32, 3, "conv3"), "conv3", "preactivation")
        x = site(nn.relu(x), "conv3", dropout=0.25)
        x = site(conv(x, 32, 3, "conv4"), "conv4", "preactivation")
        x = site(nn.relu(max_pool(x)), "conv4", dropout=0.15)
        x = site(dense(flatten(x), 32, "dense1"), "dense1", "preactivation")
        x = site(nn.relu(x), "dense1", dropout=0.25)
        x = site(dense(x, 32, "dense2"), "dense2", "preactivation")
        x = site(nn.tanh(x), "dense2", dropout=0.25)
        return dense(x, self.classes, "logits")


class FruitCNN(nn.Module):
    """The tutorials' net for Fruits 360: 72,215 parameters at 20x20 RGB with 23 classes.

    Batch norm goes after both convolutions.

    Attributes:
        pooling: After `conv2`: "max" or "average" over 2x2 windows, or "global_average".
        classes: The number of outputs, which a study sets from the data.
    """

    pooling: str = "max"
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        poolings = {
            "max": lambda x: nn.relu(max_pool(x)),
            "average": lambda x: average_pool(nn.relu(x)),
            "global_average": lambda x: nn.relu(x).mean(axis=(1, 2)),
        }
        if self.pooling not in poolings:
            raise unknown("pooling", self.pooling, poolings)
        x = site(conv(x, 32, 4, "conv1"), "conv1", "preactivation")
        x = site(nn.relu(x), "conv1", dropout=None)
        x = site(conv(x, 16, 3, "conv2", "VALID"), "conv2", "preactivation")
        x = site(poolings[self.pooling](x), "conv2", dropout=0.25)
        x = site(dense(flatten(x), 50, "dense1"), "dense1", "preactivation", normalize=False)
        x = site(nn.relu(x), "dense1", dropout=0.5)
        return dense(x, self.classes, "logits")
