"""Telling a user's module whether it is training."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn

# Each name that Flax models give the flag, and its value in training.
FLAGS = {
    **dict.fromkeys(("train", "training", "is_train", "is_training"), True),
    **dict.fromkeys(("deterministic", "use_running_average", "inference"), False),
}


def arguments(call: Callable[..., Any], training: bool) -> dict[str, bool]:
    takes = inspect.signature(call).parameters
    return {name: training == on for name, on in FLAGS.items() if name in takes}


def in_mode(model: nn.Module, training: bool) -> tuple[nn.Module, dict[str, Any]]:
    """The model with its fields set, and the arguments for its call."""
    passed = arguments(type(model).__call__, training)
    fields = {field.name: getattr(model, field.name, None) for field in dataclasses.fields(model)}
    flags = [name for name in FLAGS if isinstance(fields.get(name, ...), bool | None)]
    # Flax refuses a flag that is given both ways.
    changes = {name: None if name in passed else training == FLAGS[name] for name in flags}
    return (dataclasses.replace(model, **changes) if changes else model), passed  # type: ignore[arg-type]
