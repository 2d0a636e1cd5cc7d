"""Learning-rate schedules. Each gives a factor, so that the peak rate can be traced."""

import jax
import jax.numpy as jnp

from regulax.config.base import Config, hyper


class Schedule(Config):
    """Subclass it with a `factor` of your own."""

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        """What the learning rate is multiplied by. Steps and epochs count from 0."""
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
    """1 / (1 + decay x step)."""

    decay: float = hyper(1e-6, at_least=0)

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        return 1 / (1 + self.decay * step)


class StepDecay(Schedule):
    """Multiplied by `by` once each of `epochs` has been completed."""

    epochs: tuple[int, ...] = hyper((30, 60, 90), at_least=1)
    by: float = hyper(0.1, above=0)

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        return self.by ** jnp.sum(epoch >= jnp.array(self.epochs))


class Exponential(Schedule):
    """Multiplied by `by` after every epoch."""

    by: float = hyper(0.95, above=0)

    def factor(self, step: jax.Array, epoch: jax.Array, total_steps: jax.Array) -> jax.Array:
        return self.by**epoch


class WarmupCosine(Schedule):
    """A line up from 0 over the first `warmup` of training, then half a cosine down to `end`."""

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
