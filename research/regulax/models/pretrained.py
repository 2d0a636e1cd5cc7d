"""A published net as a frozen stem and a trained rest."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax.errors import InputError
from regulax.models import published, resnet, vit
from regulax.models.layers import conv, dense
from regulax.models.sites import site
from regulax.wording import counted


class Pretrained(nn.Module):
    """A published ResNet, ViT or DINOv2 with a new head, `logits`, which starts at zero.

    It takes grey or RGB images of any size, and standardizes them as its authors did. What is not
    trained is the stem. Methods act on the rest, and so does a call of this module.

    Attributes:
        source: `"dinov2-small"`, a Hugging Face name such as `"hf:microsoft/resnet-50"`, or a
            folder with `config.json` and `model.safetensors`.
        train: `"head"`, a number of last blocks to train with it, or `"all"`.
        statistics: Whether a ResNet's trained batch norms keep their published statistics
            (`"frozen"`), or take those of the data (`"updated"`).
        classes, architecture: A study sets these, from the data and from the files.
    """

    source: Any = "dinov2-small"
    train: Literal["head", "all"] | int = "head"
    statistics: Literal["frozen", "updated"] = "frozen"
    classes: int = 0
    architecture: Mapping[str, Any] | None = None
    _by_position = ("source",)

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", str(self.source))
        object.__setattr__(
            self, "architecture", self.architecture and FrozenDict(self.architecture)
        )
        if self.statistics not in ("frozen", "updated"):
            raise InputError(f'statistics must be "frozen" or "updated", not {self.statistics!r}.')
        super().__post_init__()

    @nn.compact
    def __call__(self, x: jax.Array, training: bool = False) -> jax.Array:
        learning = training if self.statistics == "updated" else None
        x = _stages(self, self.architecture, x, range(self.cut, self._end), learning)
        features = site(x, "features", dropout=0.3)
        return dense(features, self.classes, "logits", nn.initializers.zeros)

    @nn.nowrap
    def pinned(self) -> "Pretrained":
        """With the architecture and the digest of its files, which are fetched if need be."""
        if self.architecture:
            return self
        source = published.pinned(self.source)
        found, variables = published.read(source)
        is_count = type(self.train) is int and 1 <= self.train <= found["depth"]
        if not (is_count or self.train in ("head", "all")):
            raise InputError(
                f'train must be "head", "all", or a number of blocks from 1 to {found["depth"]}, '
                f"not {self.train!r}."
            )
        # A tensor that is missing, or that no layer reads, means another variant of the net.
        side = found.get("patch", 32)
        ours = flatten_dict(
            _shapes(_Stem(FrozenDict(found), found["depth"] + 2), (side, side, 3))[1]
        )
        shapes = ({(path, own.shape) for path, own in v.items()} for v in (ours, variables))
        if odd := set.symmetric_difference(*shapes):
            raise InputError(
                f"{source} is a variant that is not built: see {'/'.join(min(odd)[0])}."
            )
        return dataclasses.replace(self, source=source, architecture=found)

    @nn.nowrap
    def in_words(self, shape: tuple[int, ...]) -> str:
        if isinstance(self.train, int):
            rest = f"has its last {counted(self.train, 'block')} trained too"
        else:
            rest = "is frozen" if self.train == "head" else "is trained too"
        return (
            f"A new linear layer on {self.source}, which {rest}, with images of {shape[0]} x "
            f"{shape[1]} pixels"
        )

    @property
    def cut(self) -> int:
        """The first trained stage: 0 embeds, a block is its number, and the last one pools."""
        if self.train in ("head", "all"):
            return self._end if self.train == "head" else 0
        return self._end - 1 - int(self.train)

    @property
    def _end(self) -> int:
        return (self.architecture or {})["depth"] + 2

    @nn.nowrap
    def stem(self, frozen: Any, images: jax.Array) -> Any:
        """What the trained part gets for `images` in 0 to 1, given the `frozen` variables."""
        return _Stem(self.architecture, self.cut).apply(frozen, images)

    @nn.nowrap
    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the stem, for one image."""
        if len(shape) != 3 or shape[-1] not in (1, 3):
            raise InputError("A pretrained model needs grey or RGB images.")
        return _shapes(_Stem(self.architecture, self.cut), shape)[0].shape[1:]

    @nn.nowrap
    def variables_of(self, part: Literal["frozen", "trained"]) -> dict[str, Any]:
        """The published values of one part."""
        found, wanted = published.read(self.source), self.architecture or {}
        if found.architecture["digest"] != wanted["digest"]:
            raise InputError(
                f"The files of {self.source} are no longer those that were trained on."
            )

        def stage(layer: str) -> int:
            is_block = layer.startswith("block")
            return int(layer[5:]) if is_block else (self._end - 1) * layer.startswith("last")

        is_frozen = part == "frozen"
        own = {p: v for p, v in found.variables.items() if (stage(p[1]) < self.cut) == is_frozen}
        return unflatten_dict(own)


class _Stem(nn.Module):
    architecture: Any
    cut: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _stages(self, self.architecture, x, range(self.cut), None)


def _stages(owner: nn.Module, plan: Any, x: jax.Array, stages: range, learning: Any) -> jax.Array:
    """`learning` says whether batch norms are training, and None freezes their statistics."""
    is_resnet = plan["kind"] == "resnet"

    def norm(x: jax.Array, name: str) -> jax.Array:
        options: dict[str, Any] = {"use_fast_variance": False, "name": f"{name}_norm"}
        if not is_resnet:
            x = nn.LayerNorm(plan["epsilon"], **options)(x)
        elif learning is None:
            x = _FrozenNorm(name=options["name"])(x)
        else:
            x = nn.BatchNorm(not learning, momentum=0.9, epsilon=1e-5, **options)(x)
        return site(x, name, "preactivation", normalize=False)

    for stage in stages:
        if not stage:
            mean, deviation = (np.asarray(plan[name], x.dtype) for name in ("mean", "deviation"))
            x = (x - mean) / deviation  # this makes a grey image RGB too
            if is_resnet:
                x = resnet.shrinking_stem(x, plan["width"], norm)
            else:
                x = conv(x, plan["width"], plan["patch"], "patches", "VALID", strides=plan["patch"])
                x = vit.tokens(owner, x, plan["grid"])
        elif stage <= plan["depth"] and is_resnet:
            sizes = plan["widths"][stage - 1], plan["strides"][stage - 1]
            x = resnet.Block(
                *sizes, bottleneck=plan["bottleneck"], norm=norm, name=f"block{stage}"
            )(x)
        elif stage <= plan["depth"]:
            gains = plan["kind"] == "dinov2"
            x = vit.Block(plan["heads"], plan["hidden"], gains, norm, name=f"block{stage}")(x)
        elif is_resnet:
            x = x.mean((1, 2))
        else:  # as each model's own classifier does
            x = norm(x, "last")
            x = jnp.hstack([x[:, 0], x[:, 1:].mean(1)]) if plan["kind"] == "dinov2" else x[:, 0]
    return x


class _FrozenNorm(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = x.shape[-1:]
        scale, bias = (self.param(name, nn.initializers.ones, shape) for name in ("scale", "bias"))
        mean, var = (
            self.variable("batch_stats", n, jnp.ones, shape).value for n in ("mean", "var")
        )
        return ((x - mean) * (scale * jax.lax.rsqrt(var + 1e-5)) + bias).astype(x.dtype)


@functools.cache
def _shapes(stem: _Stem, shape: tuple[int, ...]) -> Any:
    """Of its output and its variables."""
    return jax.eval_shape(lambda: stem.init_with_output(jax.random.key(0), jnp.zeros((1, *shape))))
