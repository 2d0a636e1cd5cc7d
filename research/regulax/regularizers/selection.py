"""Choosing the parameters that a method on weights acts on."""

import dataclasses
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax.errors import InputError, unknown
from regulax.regularizers.base import Params, Regularizer

Axes = tuple[int, ...]
_OF_NORMS = ("scale", "bias", "offset", "gamma", "beta")


class WeightRegularizer(Regularizer):
    """A method for the kernels of `layers` (names or patterns; by default all).

    `biases` adds those layers' biases, and `norms` the scales and offsets of all normalization.
    """

    _: dataclasses.KW_ONLY
    layers: tuple[str, ...] | str | None = None
    biases: bool = False
    norms: bool = False

    @property
    def reach(self) -> str:
        """The chosen parameters, in words."""
        patterns = (self.layers,) if isinstance(self.layers, str) else self.layers
        kernels = "kernels" + " and biases" * self.biases
        layers = f"the {kernels} of {', '.join(patterns)}" if patterns else f"all {kernels}"
        return layers + ", and on normalization's scales and offsets" * self.norms

    def mask(self, params: Params) -> Any:
        """A tree like `params` that says which of them are chosen."""
        flat = flatten_dict(params)
        kernels = {
            path for path, value in flat.items() if value.ndim > 1 and path[-1] not in _OF_NORMS
        }
        names = {path[:-1]: "/".join(path[:-1] or path) for path in flat if path in kernels}
        patterns = (self.layers,) if isinstance(self.layers, str) else self.layers
        layers = set(names) if patterns is None else set()
        for pattern in patterns or ():
            if not (found := {path for path, name in names.items() if fnmatchcase(name, pattern)}):
                raise unknown("layer", pattern, names.values())
            layers |= found

        def chosen(path: tuple[str, ...]) -> bool:
            if path[:-1] not in names:
                return self.norms and path[-1] in _OF_NORMS
            return path[:-1] in layers and (path in kernels or self.biases)

        if not any(map(chosen, flat)):
            raise InputError(f"{type(self).__name__} has no weights to act on.")
        return unflatten_dict({path: chosen(path) for path in flat})

    def chosen(self, params: Params) -> list[jax.Array]:
        pairs = zip(jax.tree.leaves(params), jax.tree.leaves(self.mask(params)), strict=True)
        return [value for value, wanted in pairs if wanted]

    def mapped(self, change: Callable[[str, jax.Array, Axes], jax.Array], params: Params) -> Params:
        """With each chosen kernel replaced by `change(its path, it, the axes of its inputs)`."""
        flat, mask = flatten_dict(params), flatten_dict(self.mask(params))
        changed = {
            path: change("/".join(path), flat[path], _input_axes(flat, path))
            for path, is_chosen in mask.items()
            if is_chosen
        }
        return unflatten_dict(flat | changed)


def _input_axes(flat: dict[tuple[str, ...], jax.Array], path: tuple[str, ...]) -> Axes:
    """A layer has a bias for each unit, so the bias shows which axes number the units."""
    shape, bias = flat[path].shape, flat.get((*path[:-1], "bias"))
    is_projection = path[-2:-1] in (("query",), ("key",), ("value",)) and len(shape) == 3
    units = shape[-1 - is_projection :] if bias is None else bias.shape
    stacked = int(shape[-len(units) :] != units)  # layers under nn.scan
    return tuple(range(stacked, len(shape) - len(units) + stacked))
