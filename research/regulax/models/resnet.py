"""Residual networks. Each brings batch norm, which an arm may replace."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from regulax.errors import InputError
from regulax.models.layers import Norm, conv, dense, norm_site
from regulax.models.sites import site

_HE_OUT = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
_PYTORCH_NORM = "BatchNorm", {"momentum": 0.9, "epsilon": 1e-5}


class ResNet18(nn.Module):
    """The CIFAR ResNet-18: 11,173,962 parameters for 10 classes; pre-activated, 11,172,170.

    Attributes:
        preactivation: Whether normalization and ReLU come before each convolution, not after.
        width: Channels in the first of four stages. Each later one doubles them.
        classes: The number of outputs, which a study sets from the data.
    """

    default_normalization: ClassVar = _PYTORCH_NORM
    preactivation: bool = False
    width: int = 64
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        stages = {self.width * factor: 2 for factor in (1, 2, 4, 8)}
        x = _stem(x, self.width, self.preactivation)
        return _network(x, stages, self.classes, self.preactivation)


class ResNet20(nn.Module):
    """He et al.'s CIFAR net, whose shortcuts have no weights: 269,722 parameters for 10 classes.

    Attributes:
        classes: The number of outputs, which a study sets from the data.
    """

    default_normalization: ClassVar = _PYTORCH_NORM
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _network(_stem(x, 16), {16: 3, 32: 3, 64: 3}, self.classes, project=False)


class ResNet50(nn.Module):
    """ImageNet's ResNet-50, as torchvision has it: 25,557,032 parameters for 1,000 classes.

    Attributes:
        classes: The number of outputs, which a study sets from the data.
    """

    default_normalization: ClassVar = _PYTORCH_NORM
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        stages = {256: 3, 512: 4, 1024: 6, 2048: 3}
        return _network(shrinking_stem(x, 64), stages, self.classes, bottleneck=True)


class WideResNet(nn.Module):
    """Zagoruyko and Komodakis's WRN-`depth`-`widen`: 2,748,890 parameters at 16-4, 10 classes.

    Attributes:
        depth: 6n + 4, for n blocks in each of three stages: 10, 16, 22, 28, ...
        widen: A factor on the stages' 16, 32 and 64 channels.
        classes: The number of outputs, which a study sets from the data.
    """

    default_normalization: ClassVar = _PYTORCH_NORM
    depth: int = 16
    widen: int = 4
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.depth < 10 or self.depth % 6 != 4:
            raise InputError(f"A WideResNet's depth is 10, 16, 22, 28, ..., not {self.depth}.")
        stages = {self.widen * width: (self.depth - 4) // 6 for width in (16, 32, 64)}
        return _network(_stem(x, 16, preactivation=True), stages, self.classes, preactivation=True)


class Block(nn.Module):
    """Two convolutions, or a bottleneck's three, and a shortcut. Dropout is suggested inside."""

    width: int
    stride: int
    preactivation: bool = False
    project: bool = True
    bottleneck: bool = False
    norm: Norm = norm_site

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = entry = nn.relu(self.norm(x, "entry")) if self.preactivation else x
        layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            layers = [
                (self.width // 4, 1, 1),
                (self.width // 4, 3, self.stride),
                (self.width, 1, 1),
            ]
        for number, (width, size, stride) in enumerate(layers, 1):
            y = plain_conv(y, width, size, name := f"conv{number}", stride)
            if number < len(layers):
                y = site(nn.relu(self.norm(y, name)), name, dropout=0.3)
        y = site(self._normalized(y, name), "residual", "branch")
        if x.shape == y.shape and self.stride == 1:
            y += x
        elif self.project:
            y += self._normalized(
                plain_conv(entry, self.width, 1, "shortcut", self.stride), "shortcut"
            )
        else:
            extra = (self.width - x.shape[-1]) // 2
            y += jnp.pad(entry[:, :: self.stride, :: self.stride], (*[(0, 0)] * 3, (extra, extra)))
        return site(y if self.preactivation else nn.relu(y), "sum", dropout=None)

    def _normalized(self, x: jax.Array, name: str) -> jax.Array:
        return x if self.preactivation else self.norm(x, name)


def _stem(x: jax.Array, width: int, preactivation: bool = False) -> jax.Array:
    x = plain_conv(x, width, 3, "stem")
    return x if preactivation else nn.relu(norm_site(x, "stem"))


def shrinking_stem(x: jax.Array, width: int, norm: Norm = norm_site) -> jax.Array:
    """For large images, of whose sides it leaves a quarter."""
    x = nn.relu(norm(plain_conv(x, width, 7, "stem", 2), "stem"))
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def _network(
    x: jax.Array, stages: dict[int, int], classes: int, preactivation: bool = False, **kind: Any
) -> jax.Array:
    """All after the stem. `stages` has the number of blocks for each width."""
    blocks = [(width, place) for width, count in stages.items() for place in range(count)]
    for number, (width, place) in enumerate(blocks, 1):
        stride = 2 if number > 1 and not place else 1
        x = Block(width, stride, preactivation, **kind, name=f"block{number}")(x)
    if preactivation:
        x = nn.relu(site(x, "last", "preactivation"))
    return dense(site(x.mean((1, 2)), "pooled", dropout=None), classes, "logits")


def plain_conv(x: jax.Array, width: int, size: int, name: str, stride: int = 1) -> jax.Array:
    # Padded on both sides, as in PyTorch; "SAME" pads a strided layer on one.
    return conv(
        x, width, size, name, size // 2, strides=stride, use_bias=False, kernel_init=_HE_OUT
    )
