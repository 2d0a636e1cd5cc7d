"""What hooks receive and return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from regulax.sites import Site

if TYPE_CHECKING:
    from regulax.regularizers.base import Regularizer

Params = Any
History = dict[str, list[float]]


class Batch(NamedTuple):
    """Inputs before standardization (images lie in 0 to 1), and a probability per class."""

    inputs: jax.Array
    targets: jax.Array


class Pass(NamedTuple):
    """One pass of a batch through the model, in training mode."""

    losses: jax.Array  # one per example; their mean is minimized
    logits: jax.Array
    activations: dict[str, jax.Array]  # by site, before any noise
    batch_stats: Any


class Weights(NamedTuple):
    """All that evaluation needs."""

    params: Params
    batch_stats: Any


class Decision(NamedTuple):
    """Whether to stop now, and whether the present weights are the ones to report so far."""

    stop: bool
    keep: bool


@dataclass(frozen=True)
class Task:
    """What a regularizer may look at to see whether it can act."""

    shape: tuple[int, ...]
    classes: int
    batch_size: int
    sites: tuple[Site, ...]
    regularizers: tuple["Regularizer", ...]
    metrics: tuple[str, ...]  # the columns of the history
    layers: frozenset[str] = frozenset()  # "dropout" and "batch_norm", if the model has its own
