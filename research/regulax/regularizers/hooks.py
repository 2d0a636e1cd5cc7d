"""Calling regularizers' hooks: in order, and with the extras that each one names."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.regularizers.base import Batch, Pass, Regularizer
from regulax.regularizers.normalization import Normalization
from regulax.streams import stream_number

# JAX's default, Threefry, is lowered to loops on CPU: slower to run, and much slower to compile.
GENERATOR = "philox2x32"


def stream(key: jax.Array, name: str) -> jax.Array:
    return jax.random.fold_in(key, np.uint32(stream_number(name)))


@dataclass(frozen=True)
class Hooks:
    """An arm's regularizers at one moment of a run."""

    methods: dict[str, Regularizer]
    key: jax.Array
    extras: dict[str, Any]
    states: dict[str, Any] = field(default_factory=dict)
    own: dict[str, Any] = field(default_factory=dict)
    # Sees the losses that a method has changed, so that `soundness.py` can follow them.
    tap: Callable[[str, str, jax.Array], jax.Array] = lambda name, hook, losses: losses

    def each(
        self, hook: str, draw: str = "", site: Site | None = None, **extras: Any
    ) -> Iterator[tuple[str, Callable[..., Any]]]:
        """The name and the bound hook of every method that has it. `draw` names another mask."""
        for name, method in self.methods.items():
            if not method.has(hook) or (site and not method.acts_at(site)):
                continue
            wanted = method.extras(hook)
            offered = self.extras | extras
            offered |= {"state": self.states.get(name), "own": self.own.get(name)}
            if "shared_key" in wanted:
                offered["shared_key"] = stream(self.key, f"{name}/shared")
            if "key" in wanted:
                offered["key"] = stream(self.key, f"{name}/{hook}/{site and site.id}/{draw}")
            yield name, functools.partial(getattr(method, hook), **{n: offered[n] for n in wanted})

    def chain(self, hook: str, value: Any, **extras: Any) -> Any:
        """Pass a value through the hook of each method."""
        for _, bound in self.each(hook, **extras):
            value = bound(value)
        return value

    def around(self, hook: str, inner: Callable[..., Any], **extras: Any) -> Callable[..., Any]:
        """Wrap a function in the hook of each method, the first one innermost."""
        for _, bound in self.each(hook, **extras):
            inner = functools.partial(bound, inner)
        return inner

    def normalize(self, x: jax.Array, site: Site, training: bool) -> jax.Array:
        """A normalization is part of the architecture, so other methods come after it."""
        found = dict(self.each("normalize", site=site))
        for name in sorted(found, key=lambda n: not isinstance(self.methods[n], Normalization)):
            x = found[name](x, site, training).astype(x.dtype)
        return x

    def on_loss(self, logits: jax.Array, batch: Batch) -> Callable[[jax.Array], jax.Array]:
        """What the methods make of the task's losses."""

        def change(losses: jax.Array) -> jax.Array:
            for name, bound in self.each("on_loss", batch=batch):
                losses = bound(losses, logits)
                if losses.shape not in (logits.shape, logits.shape[:1], (len(logits), 1)):
                    raise InputError(f"on_loss of {name} gives {losses.shape} for {logits.shape}.")
                losses = self.tap(name, "on_loss", losses.reshape(len(logits), -1))
            return losses

        return change

    def objective(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        """Like `around`, but a method's numbered draws stay apart from those of the others."""

        def wrap(inner: Callable[..., Any], name: str, bound: Callable[..., Any]) -> Any:
            def outer(params: Any, batch: Any, path: str = "") -> Any:
                given = []

                def drawn(params: Any, batch: Any, draw: int = 0) -> Any:
                    given.append(inner(params, batch, f"{path}{name}:{draw}," if draw else path))
                    return given[-1]

                output = bound(drawn, params, batch)
                if not isinstance(output, Pass):
                    raise InputError(
                        f"The objective of {name} must return a Pass, as forward does."
                    )
                if any(output.losses is own.losses for own in given):
                    return output
                return output._replace(losses=self.tap(name, "objective", output.losses))

            return outer

        for name, bound in self.each("objective"):
            forward = wrap(forward, name, bound)
        return forward
