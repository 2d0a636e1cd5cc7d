"""Normalization layers, and batch statistics that fit evaluation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import Choice
from regulax.errors import InputError
from regulax.models import kernels
from regulax.models.sites import Site
from regulax.platforms import tactics
from regulax.regularizers.base import Regularizer, Task, Weights
from regulax.regularizers.placement import SiteRegularizer


class Normalization(SiteRegularizer):
    """A layer for the sites where the model suggests one. It replaces a model's own default.

    Attributes:
        except_at: Sites to leave out, named as in `sites`.
    """

    kind = "preactivation"
    needs = "sites that take normalization"
    _: dataclasses.KW_ONLY
    except_at: tuple[str, ...] = ()

    def acts_at(self, site: Site) -> bool:
        return super().acts_at(site) and not any(self.matches(p, site) for p in self.except_at)

    def suits(self, site: Site) -> bool:
        return site.normalize

    def check(self, task: Task) -> None:
        if not self.except_at:  # a model's default may have been replaced everywhere
            super().check(task)
        if self.acts_at(task.sites[0]):
            raise InputError(
                f"{type(self).__name__} cannot go on the input, which is standardized."
            )
        layers = [method for method in task.regularizers if isinstance(method, Normalization)]
        for site in filter(self.acts_at, task.sites):
            if len(here := [type(layer).__name__ for layer in layers if layer.acts_at(site)]) > 1:
                raise InputError(
                    f"{' and '.join(here)} would both normalize {site.id}: use one, or give sites=."
                )


class BatchNorm(Normalization):
    """Standardize each channel over the batch, and evaluate with running statistics.

    The momentum at step t is min(momentum, t / (t + 9)), so that the statistics of a short run
    describe its last steps and not its start.

    Formula: scale x (x - mean) / sqrt(variance + epsilon) + offset
    Paper: Ioffe and Szegedy 2015, Batch normalization

    Attributes:
        momentum: The share of the running statistics kept at a step; PyTorch's is 1 - momentum.
        epsilon: Added to the variance.
    """

    momentum: float = hyper(0.99, at_least=0, below=1)
    epsilon: float = hyper(1e-3, above=0)

    def normalize(self, x: jax.Array, site: Site, training: bool) -> jax.Array:
        return _BatchNormLayer(self.momentum, self.epsilon, name="norm")(x, training)

    def check(self, task: Task) -> None:
        super().check(task)
        if task.batch_size == 1 and any(len(s.shape) == 1 and self.acts_at(s) for s in task.sites):
            raise InputError(f"{type(self).__name__} on a dense layer needs batches of 2 or more.")


class GhostBatchNorm(BatchNorm):
    """Batch norm over slices of the batch, whose noisier statistics regularize more.

    Formula: batch norm within each slice; the running statistics are those of the whole batch
    Paper: Hoffer, Hubara and Soudry 2017, Train longer, generalize better

    Attributes:
        size: Examples in a slice. It must divide the batch size.
    """

    size: int = hyper(8, at_least=2, search=Choice(4, 8, 16))

    def normalize(self, x: jax.Array, site: Site, training: bool) -> jax.Array:
        parts = max(1, len(x) // self.size) if training else 1
        return _BatchNormLayer(self.momentum, self.epsilon, parts, name="norm")(x, training)

    def check(self, task: Task) -> None:
        super().check(task)
        if task.batch_size % self.size:
            raise InputError(f"A batch of {task.batch_size} does not divide into {self.size}s.")


class LayerNorm(Normalization):
    """Standardize over the channels of each position, the same in training and evaluation.

    Formula: scale x (x - mean) / sqrt(variance + epsilon) + offset, over the last axis
    Paper: Ba, Kiros and Hinton 2016, Layer normalization

    Attributes:
        epsilon: Added to the variance.
    """

    epsilon: float = hyper(1e-3, above=0)

    def normalize(self, x: jax.Array, site: Site, training: bool) -> jax.Array:
        return nn.LayerNorm(self.epsilon, use_fast_variance=False, name="norm")(x)


class GroupNorm(Normalization):
    """Standardize each example over groups of channels, the same in training and evaluation.

    Formula: scale x (x - mean) / sqrt(variance + epsilon) + offset, over a group and all positions
    Paper: Wu and He 2018, Group normalization

    Attributes:
        groups: A site gets the most, up to this, that divide its channels into sets of 2 or more.
        epsilon: Added to the variance.
    """

    groups: int = hyper(8, at_least=1, search=Choice(2, 4, 8))
    epsilon: float = hyper(1e-3, above=0)

    def normalize(self, x: jax.Array, site: Site, training: bool) -> jax.Array:
        channels = x.shape[-1]
        fitting = [n for n in range(1, min(self.groups, channels // 2) + 1) if channels % n == 0]
        options = {"epsilon": self.epsilon, "use_fast_variance": False, "name": "norm"}
        return nn.GroupNorm(max(fitting, default=1), **options)(x)  # type: ignore[arg-type]


class NoNormalization(Normalization):
    """Remove the normalization that an architecture, such as a ResNet, brings by default.

    The initial weights stay as they are, so a deep net may need a lower learning rate.

    Formula: x
    Paper: none; this is a control
    """

    def normalize(self, x: jax.Array, site: Site, training: bool) -> jax.Array:
        return x


class ReestimateStatistics(Regularizer):
    """Take batch statistics anew, with dropout and augmentation off, before each evaluation.

    Dropout ahead of batch norm widens the variance that training stores.

    Formula: the mean of the statistics of 8 clean training batches
    Paper: Li et al. 2019, Understanding the disharmony between dropout and batch normalization
    """

    requires = (BatchNorm,)

    def for_evaluation(self, weights: Weights, statistics: Callable[..., Any]) -> Weights:
        return Weights(weights.params, statistics(weights.params, noise=False))


def default_of(model: Any) -> Normalization | None:
    """The normalization that an architecture brings, which it names by class and fields."""
    name, fields = getattr(model, "default_normalization", (None, {}))
    return name and {"BatchNorm": BatchNorm, "LayerNorm": LayerNorm}[name](**fields)


def with_default(model: Any, methods: tuple[Regularizer, ...]) -> tuple[Regularizer, ...]:
    """With the normalization that an architecture brings, at the sites that get no other."""
    default = default_of(model)
    given = [method for method in methods if isinstance(method, Normalization)]
    if default is None and any(isinstance(method, NoNormalization) for method in given):
        raise InputError(f"{type(model).__name__} has no normalization to remove.")
    if default is None or any(method.sites is None for method in given):
        return methods
    taken = tuple(pattern for method in given for pattern in method.patterns() or ())
    return (*methods, dataclasses.replace(default, except_at=taken))


class _BatchNormLayer(nn.Module):
    """Batch norm over `parts` equal slices of the batch."""

    momentum: Any
    epsilon: Any
    parts: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, training: bool) -> jax.Array:
        channels = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, channels).astype(jnp.float32)
        offset = self.param("bias", nn.initializers.zeros, channels).astype(jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_variance = self.variable("batch_stats", "var", jnp.ones, channels)
        count = self.variable("batch_stats", "count", jnp.zeros, ())
        if not training:
            gain = scale * jax.lax.rsqrt(running_variance.value + self.epsilon)
            return (x - running_mean.value) * gain + offset

        normalize = kernels.normalized if tactics().own_kernels and x.ndim > 2 else _normalized
        layer = functools.partial(normalize, scale=scale, offset=offset, epsilon=self.epsilon)
        exact = x.astype(jnp.float32)
        if self.parts == 1:
            normalized, mean, variance = layer(exact)
        else:
            slices = exact.reshape(self.parts, -1, *x.shape[1:])
            normalized, means, variances = jax.vmap(layer)(slices)
            mean, variance = means.mean(0), variances.mean(0) + means.var(0)
        kept = jnp.minimum(self.momentum, count.value / (count.value + 9))
        running_mean.value = kept * running_mean.value + (1 - kept) * mean
        running_variance.value = kept * running_variance.value + (1 - kept) * variance
        count.value += 1
        return normalized.reshape(x.shape)


def _normalized(x: jax.Array, scale: jax.Array, offset: jax.Array, epsilon: Any) -> Any:
    axes = tuple(range(x.ndim - 1))
    mean, variance = x.mean(axes), x.var(axes)
    return (x - mean) * jax.lax.rsqrt(variance + epsilon) * scale + offset, mean, variance
