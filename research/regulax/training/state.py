"""What a run carries: the values that set it apart, and the state that changes."""

from typing import Any, NamedTuple

import jax
import numpy as np


class Values(NamedTuple):
    """All that may differ between runs of one compiled program."""

    seed: Any
    examples: Any  # in the training split
    epochs: Any
    scale: Any  # takes stored inputs to 0..1
    mean: Any
    deviation: Any
    leaves: list[Any]  # the floats of the optimizer and the regularizers
    labels: Any = None  # of the training split, if a method wants them

    @classmethod
    def of(cls, seed: int, *others: Any) -> "Values":
        """With the 32-bit types that a compiled program expects."""

        def narrowed(leaf: Any) -> np.ndarray:
            return np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.asarray(leaf).dtype))

        return cls(np.asarray(seed, np.uint32), *jax.tree.map(narrowed, others))


class State(NamedTuple):
    step: jax.Array
    params: Any
    batch_stats: Any
    optimizer: Any
    methods: dict[str, Any]  # each regularizer's own state, by the name of its stream
    own: dict[str, Any]  # the parameters of those that have some, by the same names
    own_optimizer: Any


class Log(NamedTuple):
    """One step's contribution to the history."""

    examples: jax.Array
    objective: jax.Array
    penalty: jax.Array
    gradient_norm: jax.Array
    scalars: dict[str, jax.Array]  # the methods' own, as "method/name"
