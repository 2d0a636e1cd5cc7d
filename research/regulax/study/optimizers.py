"""Optimizers, as values that build an optax transformation."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from regulax.config.base import Config, hyper
from regulax.config.ranges import LogUniform
from regulax.errors import InputError
from regulax.study.schedules import Constant, Schedule

_CONSTANT = Constant()


class Optimizer(Config):
    """Subclass it with a `build` of your own, or use `Optax`."""

    learning_rate: float = hyper(1e-3, at_least=0, search=LogUniform(1e-4, 1e-2))
    _: dataclasses.KW_ONLY
    schedule: Schedule = _CONSTANT

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        """The transformation for one step, given that step's scheduled rate."""
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent, with heavy-ball or Nesterov momentum."""

    learning_rate: float = hyper(1e-2, at_least=0, search=LogUniform(1e-3, 0.3))
    momentum: float = hyper(0.0, at_least=0, below=1)
    nesterov: bool = False

    def validate(self) -> None:
        if self.nesterov and not self.momentum:
            raise InputError("SGD(nesterov=True) does nothing without momentum: set momentum=0.9.")

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        return optax.sgd(rate, self.momentum, self.nesterov)


class Adam(Optimizer):
    """Adam as Keras computes it: `epsilon` is added before the bias correction."""

    beta1: float = hyper(0.9, at_least=0, below=1)
    beta2: float = hyper(0.999, at_least=0, below=1)
    epsilon: float = hyper(1e-7, above=0)

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        def update(gradients: Any, state: Any, params: Any = None) -> Any:
            step = state.count + 1
            mean = optax.tree.update_moment(gradients, state.mu, self.beta1, 1)
            square = optax.tree.update_moment(gradients, state.nu, self.beta2, 2)
            # Correcting the rate instead of both moments saves two divisions per weight.
            size = rate * jnp.sqrt(1 - self.beta2**step) / (1 - self.beta1**step)
            moves = jax.tree.map(
                lambda m, v: -size * m / (jnp.sqrt(v) + self.epsilon), mean, square
            )
            return moves, optax.ScaleByAdamState(step, mean, square)

        return optax.GradientTransformation(optax.scale_by_adam().init, update)


class Optax(Optimizer):
    """Any optax optimizer: `Optax(3e-4, make=optax.lion, options={"b1": 0.95})`.

    `make` is called with the learning rate and `options`. A `weight_decay` argument is set to 0
    unless you give it, since an arm has no regularization that it does not name.
    """

    make: Callable[..., Any] = optax.adam
    options: dict[str, Any] | None = None

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        decay = inspect.signature(self.make).parameters.get("weight_decay")
        named = "weight_decay" in getattr(self.make, "keywords", {})
        hidden = {"weight_decay": 0.0} if decay and decay.default and not named else {}
        return self.make(rate, **{**hidden, **(self.options or {})})
