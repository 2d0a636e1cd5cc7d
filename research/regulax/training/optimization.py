"""How a model is optimized: schedules, optimizers, and the length and order of training."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax

from regulax.config.base import Config, hyper
from regulax.config.forms import to_form, written
from regulax.config.ranges import LogUniform, Range, slots_in
from regulax.errors import InputError


class Schedule(Config):
    """A factor on the learning rate, so that the rate itself can be tuned. Subclass it freely."""

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        """What the learning rate is multiplied by.

        Args:
            step, epoch: The present ones, counted from 0.
            total_steps: How many are planned.
        """
        raise NotImplementedError

    def in_words(self) -> str:
        return f"times {self!r}"


class Constant(Schedule):
    """The same rate throughout."""

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        return jnp.ones(())

    def in_words(self) -> str:
        return "constant"


class InverseTime(Schedule):
    """The rate times 1 / (1 + decay x step).

    Attributes:
        decay: How quickly it falls, per step.
    """

    decay: float = hyper(1e-6, at_least=0)

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        return 1 / (1 + self.decay * step)


class StepDecay(Schedule):
    """A rate that drops at set epochs.

    Attributes:
        epochs: After how many completed epochs it drops.
        by: What it is multiplied by at each drop.
    """

    epochs: tuple[int, ...] = hyper((30, 60, 90), at_least=1)
    by: float = hyper(0.1, above=0)

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        return self.by ** jnp.sum(epoch >= jnp.array(self.epochs))


class Exponential(Schedule):
    """A rate that shrinks after every epoch.

    Attributes:
        by: What it is multiplied by each time.
    """

    by: float = hyper(0.95, above=0)

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        return self.by**epoch


class WarmupCosine(Schedule):
    """A rate that rises in a line from 0, and then falls along half a cosine.

    Attributes:
        warmup: The fraction of all steps that the rise takes.
        end: The last rate, as a fraction of the peak.
    """

    warmup: float = hyper(0.05, at_least=0, below=1)
    end: float = hyper(0.0, at_least=0, at_most=1)

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        done = step / total_steps
        falling = (1 + jnp.cos(jnp.pi * (done - self.warmup) / (1 - self.warmup))) / 2
        rising = done / self.warmup
        return jnp.where(done < self.warmup, rising, self.end + (1 - self.end) * falling)

    def in_words(self) -> str:
        end = f"{self.end:g} times it" if self.end else "0"
        return f"reached after the first {self.warmup:.0%} of steps, then a cosine down to {end}"


_CONSTANT = Constant()


class Optimizer(Config):
    """The base of optimizers. Subclass it with a `build` of your own, or use `Optax`.

    Attributes:
        learning_rate: The rate, before the schedule multiplies it.
        schedule: How the rate changes during training.
    """

    learning_rate: float = hyper(1e-3, at_least=0, search=LogUniform(1e-4, 1e-2))
    _: dataclasses.KW_ONLY
    schedule: Schedule = _CONSTANT

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        """The transformation for one step, given that step's scheduled rate."""
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent.

    Attributes:
        learning_rate: As for any optimizer, with a higher default.
        momentum: The share of the velocity that is kept from step to step.
        nesterov: Whether the momentum is Nesterov's, and not heavy-ball.
    """

    learning_rate: float = hyper(1e-2, at_least=0, search=LogUniform(1e-3, 0.3))
    momentum: float = hyper(0.0, at_least=0, below=1)
    nesterov: bool = False

    def validate(self) -> None:
        if self.nesterov and not self.momentum:
            raise InputError("SGD(nesterov=True) does nothing without momentum: set momentum=0.9.")

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        return optax.sgd(rate, self.momentum, self.nesterov)


class Adam(Optimizer):
    """Adam, with Keras's defaults and its `epsilon`.

    Attributes:
        beta1, beta2: The decay of the running means of the gradient and of its square.
        epsilon: Added to the root of the second, before the bias correction.
    """

    beta1: float = hyper(0.9, at_least=0, below=1)
    beta2: float = hyper(0.999, at_least=0, below=1)
    epsilon: float = hyper(1e-7, above=0)

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        def update(gradients: Any, state: Any, params: Any = None) -> Any:
            # optax adds its epsilon after the bias correction, so this one is corrected too.
            epsilon = self.epsilon / jnp.sqrt(1 - self.beta2 ** (state[0].count + 1))
            return optax.adam(rate, self.beta1, self.beta2, epsilon).update(gradients, state)

        return optax.GradientTransformation(optax.adam(rate).init, update)


class Optax(Optimizer):
    """Any optax optimizer: `Optax(3e-4, make=optax.lion, options={"b1": 0.95})`.

    Attributes:
        make: A function from the learning rate to an optax transformation.
        options: Its other arguments. A `weight_decay` is 0 unless you give it, since an arm has no
            regularization that it does not name.
    """

    make: Callable[..., Any] = optax.adam
    options: dict[str, Any] | None = None

    def build(self, rate: jax.Array) -> optax.GradientTransformation:
        decay = inspect.signature(self.make).parameters.get("weight_decay")
        named = "weight_decay" in getattr(self.make, "keywords", {})
        hidden = {"weight_decay": 0.0} if decay and decay.default and not named else {}
        return self.make(rate, **{**hidden, **(self.options or {})})


_ADAM = Adam()


class Training(Config):
    """How every run of an arm is trained.

    Attributes:
        optimizer: With its learning rate and schedule.
        epochs: Passes over the training examples.
        batch_size: Examples in a step. It is cut down to the size of the training split.
        order: "reshuffled" in every epoch, "fixed" after one shuffle, or "sorted" by class.
        evaluate_every: Epochs between rows of the history. The last epoch always has one.
        train_sample: Training examples that each row of the history scores. 0 scores none.
        standardize: By the training split's statistics ("dataset"), each "example" by its own, or
            "none".
        precision: What is computed in. Parameters and statistics stay in float32.
        accumulate: The slices in which a batch goes through the model, to save memory. There is
            one update from their mean gradient. Batch norm and mixing see one slice at a time.
    """

    optimizer: Optimizer = _ADAM
    epochs: int = hyper(30, at_least=1, at_most=100_000)
    batch_size: int = hyper(32, at_least=1)
    order: Literal["reshuffled", "fixed", "sorted"] = "reshuffled"
    evaluate_every: int = hyper(1, at_least=1)
    train_sample: int = hyper(256, at_least=0)
    standardize: Literal["dataset", "example", "none"] = "dataset"
    precision: Literal["float32", "bfloat16"] = "float32"
    accumulate: int = hyper(1, at_least=1)

    def validate(self) -> None:
        if self.batch_size % self.accumulate:
            raise InputError(
                f"A batch of {self.batch_size} does not divide into accumulate={self.accumulate} "
                "equal slices."
            )

    def in_words(self) -> str:
        optimizer = self.optimizer
        given = to_form(optimizer)["fields"].items()
        others = [f"{n}={written(v)}, " for n, v in given if n not in ("learning_rate", "schedule")]
        rate: Any = optimizer.learning_rate
        rate = (
            "a tuned learning rate" if isinstance(rate, Range) else f"a learning rate of {rate:g}"
        )
        is_fixed = not slots_in(optimizer.schedule)
        schedule = optimizer.schedule.in_words() if is_fixed else repr(optimizer.schedule)
        return (
            f"{type(optimizer).__name__} with {''.join(others)}{rate} ({schedule}), for "
            f"{self.epochs} epochs in batches of {self.batch_size}"
            + f", each taken in {self.accumulate} slices"
            * (self.accumulate > 1)
        )
