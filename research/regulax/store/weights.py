"""A trained run's weights, with all that is needed to classify with them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import regulax
from regulax.config.forms import fields_of
from regulax.errors import InputError
from regulax.regularizers.base import Weights
from regulax.store import arrays
from regulax.training.run import Run

_OPAQUE = {"opaque": True}


def save(path: Path, weights: Weights, run: Run, about: dict[str, Any]) -> None:
    network, methods = run.blueprint.network, run.blueprint.unpack(run.values)[1]
    # Noise acts at evaluation only if some method predicts with it.
    hooks = ["normalize", "predict"] + ["at_site"] * run.blueprint.uses("predict")
    needed = [method for method in methods.values() if any(map(method.has, hooks))]
    tree = {**weights._asdict(), "mean": run.values.mean, "deviation": run.values.deviation}
    description = {
        "seed": run.seed,
        "scale": float(run.values.scale),
        "standardize": network.standardize,
        "precision": network.precision,
        "model": encode(network.model),
        "methods": encode(needed),
    }
    arrays.save(path, {k: v for k, v in tree.items() if len(v)}, about | description)


def load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    tree, about = arrays.load(path)
    return {"batch_stats": {}} | tree, about


def encode(value: Any) -> Any:
    """A model or a method as JSON. No code is stored: a user's class is only named."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: encode(getattr(value, f.name)) for f in fields_of(value).values()}
        built_in = type(value).__module__.startswith("regulax.")
        return {"class": type(value).__name__, "built_in": built_in, "fields": fields}
    if isinstance(value, Mapping):
        return {"items": {name: encode(item) for name, item in value.items()}}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        return value.item()
    return value if isinstance(value, bool | int | float | str | None) else _OPAQUE


def decode(stored: Any, examples: Mapping[str, Any]) -> Any:
    """`examples` holds an instance of each class of the user's, by the name of the class."""
    if isinstance(stored, list):
        return tuple(decode(item, examples) for item in stored)
    if not isinstance(stored, dict):
        return stored
    if "items" in stored:
        return {name: decode(item, examples) for name, item in stored["items"].items()}
    name = stored["class"]
    plain = {n: f for n, f in stored["fields"].items() if repr(_OPAQUE) not in repr(f)}
    fields = {field: decode(item, examples) for field, item in plain.items()}
    if name in examples:
        return dataclasses.replace(examples[name], **fields)
    if stored["built_in"] and hasattr(regulax.models, name):
        return getattr(regulax.models, name)(**fields)
    if stored["built_in"] and hasattr(regulax, name):
        return getattr(regulax, name)(**fields)
    needed = "NNX model" if name == "FromNNX" else f"class {name}"
    raise InputError(
        f"These weights need your {needed}, and no code is stored with them. "
        "Pass the study that defines it: --study FILE, or study= in Python."
    )
