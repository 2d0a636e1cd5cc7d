"""Calling a user's model, whatever it names its training flag, and be it linen or NNX."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax.errors import InputError
from regulax.models.sites import numbered

# Each name that Flax models give the flag, and its value in training.
FLAGS = {
    **dict.fromkeys(("train", "training", "is_train", "is_training"), True),
    **dict.fromkeys(("deterministic", "use_running_average", "inference"), False),
}


def _arguments(call: Callable[..., Any], training: bool) -> dict[str, bool]:
    takes = inspect.signature(call).parameters
    return {name: training == on for name, on in FLAGS.items() if name in takes}


def in_mode(model: nn.Module, training: bool) -> tuple[nn.Module, dict[str, Any]]:
    """The model with its fields set, and the arguments for its call."""
    passed = _arguments(type(model).__call__, training)
    fields = {field.name: getattr(model, field.name, None) for field in dataclasses.fields(model)}
    flags = [name for name in FLAGS if isinstance(fields.get(name, ...), bool | None)]
    # Flax refuses a flag that is given both ways.
    changes = {name: None if name in passed else training == FLAGS[name] for name in flags}
    return (dataclasses.replace(model, **changes) if changes else model), passed  # type: ignore[arg-type]


def call_model(
    model: nn.Module, variables: Any, x: jax.Array, key: jax.Array, training: bool, dropping: bool
) -> tuple[jax.Array, Any]:
    """The outputs and the new batch statistics. Its own dropout heeds `dropping`, not the mode."""
    model, mode = in_mode(model, training)
    if isinstance(model, FromNNX):
        mode["dropping"] = dropping

    def switch(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if not (isinstance(context.module, nn.Dropout) and context.method_name == "__call__"):
            return call(*args, **kwargs)
        object.__setattr__(context.module, "deterministic", None)
        return call(*args[:1], **kwargs | {"deterministic": not dropping})

    with nn.intercept_methods(switch) if dropping != training else contextlib.nullcontext():
        outputs, changed = model.apply(
            variables, x, rngs={"dropout": key}, mutable=["batch_stats"], **mode
        )
    return outputs, changed.get("batch_stats", {})


class FromNNX(nn.Module):
    """An NNX module as a linen one. NNX is imported only for those who use it.

    Attributes:
        build: The class, or a partial of it. `build(rngs=...)` makes the module.
        classes: Passed to `build`, if that takes it.
    """

    build: Callable[..., Any]
    classes: int = 0
    _stands_for = "build"  # tables show the model as the user gave it

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, dropping: bool = False) -> jax.Array:
        from flax import nnx

        # It is built in every pass, but the compiler drops initial weights that are overwritten.
        keys = {name: self.make_rng(name) for name in ("params", "dropout") if self.has_rng(name)}
        module = self.built(nnx.Rngs(keys.get("dropout", keys.get("params")), **keys))
        others = nnx.Not(nnx.Any(nnx.Param, nnx.RngState))
        kinds = {"params": nnx.Param, "batch_stats": others}
        for collection, kind in kinds.items():
            state = nnx.state(module, kind)
            if self.is_initializing():
                self._store(collection, state)
            else:
                stored = flatten_dict(self.variables.get(collection, {}))
                paths = flatten_dict(nnx.to_pure_dict(state))
                leaves = {path: stored[tuple(map(str, path))] for path in paths}
                nnx.replace_by_pure_dict(state, unflatten_dict(leaves))
                nnx.update(module, state)
        module.train() if train else module.eval()
        fields = {name: train == on for name, on in FLAGS.items() if name != "train"}
        module.set_attributes(raise_if_not_found=False, **fields)
        module.set_attributes(nnx.Dropout, deterministic=not dropping, raise_if_not_found=False)
        with numbered():
            logits = module(x, **_arguments(type(module).__call__, train))
        if not self.is_initializing():
            self._store("batch_stats", nnx.state(module, others))
        return logits

    @nn.nowrap
    def built(self, rngs: Any) -> Any:
        classes = {"classes": self.classes} if "classes" in _takes(self.build) else {}
        return self.build(rngs=rngs, **classes)

    @nn.nowrap
    def layers(self) -> frozenset[str]:
        from flax import nnx

        module = nnx.eval_shape(lambda: self.built(nnx.Rngs(0)))
        parts = [part for _, part in nnx.iter_graph(module)]
        kinds = {"dropout" for part in parts if isinstance(part, nnx.Dropout) and part.rate}
        kinds |= {
            "dropout" for p in parts if isinstance(p, nnx.MultiHeadAttention) and p.dropout_rate
        }
        return frozenset(kinds | {"batch_norm" for p in parts if isinstance(p, nnx.BatchNorm)})

    @nn.nowrap
    def _store(self, collection: str, state: Any) -> None:
        from flax import nnx

        flat = flatten_dict(nnx.to_pure_dict(state))
        tree = unflatten_dict({tuple(map(str, path)): value for path, value in flat.items()})
        for name, value in tree.items():
            self.put_variable(collection, name, value)


def _takes(build: Any) -> set[str]:
    """The constructor's arguments, but for those that a partial gives by position."""
    names = list(inspect.signature(getattr(build, "func", build).__init__).parameters)
    return set(names[1 + len(getattr(build, "args", ())) :])


def as_linen(model: Any) -> Any:
    """An NNX class, a partial of one, or a bridged one becomes a linen module. Others stay."""
    if (nnx := sys.modules.get("flax.nnx")) is None:
        return model
    if isinstance(model, nnx.Module):
        name = type(model).__name__
        raise InputError(
            f"This {name} has its weights already, so all seeds would start alike. Pass the class, "
            f"or functools.partial({name}, ...) with its arguments but `rngs`."
        )
    if type(model) is nnx.bridge.ToLinen and not model.skip_rng:
        model = functools.partial(model.nnx_class, *model.args, **model.kwargs)
    made = model.func if isinstance(model, functools.partial) else model
    if not (isinstance(made, type) and issubclass(made, nnx.Module)):
        return model
    if "rngs" not in _takes(model):
        raise InputError(f"{made.__name__} must take `rngs`, so that each seed can draw its own.")
    return FromNNX(model)
