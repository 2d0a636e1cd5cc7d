"""Temperature scaling (Guo et al. 2017): logits are divided by a number that validation chose."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regulax.training.metrics import CalibrationError, Loss

SCALED = {f"scaled_{metric.name}": metric for metric in (Loss(), CalibrationError())}
_LOGS = np.linspace(-3, 4, 29)  # of the temperatures that are tried
_TRIED = "losses by temperature"


def results(logits: jax.Array, labels: jax.Array, temperature: Any) -> dict[str, jax.Array]:
    """For each example: the metrics at that temperature, and at 1 what `fitted` needs."""
    found = {n: jax.vmap(m.per_example)(logits / temperature, labels) for n, m in SCALED.items()}
    behind = logits - logits.max(1, keepdims=True)

    def tried() -> jax.Array:
        scaled = behind[:, None] * np.exp(-_LOGS, dtype="f4")[:, None]
        own = jnp.take_along_axis(scaled, labels[:, None, None], 2)[..., 0]
        return jnp.log(jnp.exp(scaled).sum(2)) - own

    untried = functools.partial(jnp.zeros, (len(logits), len(_LOGS)))
    return found | {_TRIED: jax.lax.cond(temperature == 1, tried, untried)}


def fitted(found: dict[str, np.ndarray]) -> float | None:
    """The temperature with the least log loss, between those that were tried."""
    if _TRIED not in found or not np.isfinite(losses := found[_TRIED].mean(0, dtype=float)).all():
        return None
    best = int(np.clip(losses.argmin(), 2, len(_LOGS) - 3))
    near = np.polynomial.Polynomial.fit(_LOGS[best - 2 : best + 3], losses[best - 2 : best + 3], 4)
    logs, curve = near.linspace(1001)
    return float(np.exp(logs[curve.argmin()]))
