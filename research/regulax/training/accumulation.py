"""Taking a batch in slices, so that only one slice's activations are in memory at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from regulax.platforms import tactics
from regulax.regularizers.base import Params, Pass

Gradients = tuple[Params, tuple[Pass, jax.Array, Any]]  # with the penalty, and the methods' own


def sliced(tree: Any, slices: int) -> Any:
    """Examples are dealt in turn, so that every slice spans all the devices of a mesh."""
    return jax.tree.map(lambda a: a.reshape(-1, slices, *a.shape[1:]).swapaxes(0, 1), tree)


def joined(tree: Any) -> Any:
    return jax.tree.map(lambda a: a.swapaxes(0, 1).reshape(-1, *a.shape[2:]), tree)


def accumulated(
    of_slice: Callable[[Any, Any], Gradients], slices: Any, batch_stats: Any, like: Any
) -> Gradients:
    """The mean gradients. Each slice gets the running statistics that the one before has left."""
    count = len(jax.tree.leaves(slices)[0])

    def add(carried: Any, one: Any) -> Any:
        # Unrolled, the slices could otherwise be computed side by side.
        (means, stats), one = jax.lax.optimization_barrier((carried, one))
        gradients, (output, penalty, own) = of_slice(one, stats)
        means = jax.tree.map(lambda m, new: m + new / count, means, (gradients, own, penalty))
        return (means, output.batch_stats), output._replace(batch_stats=None)

    zeros = *jax.tree.map(jnp.zeros_like, like), jnp.zeros(())
    # On a CPU, a convolution's gradient is many times slower within a loop.
    carried, outputs = jax.lax.scan(add, (zeros, batch_stats), slices, unroll=tactics().own_kernels)
    (gradients, own, penalty), batch_stats = carried
    return gradients, (joined(outputs)._replace(batch_stats=batch_stats), penalty, own)
