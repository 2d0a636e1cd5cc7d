"""Questions about a traced function, which need no compiling."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
from jax.extend.core import Literal


def following(jaxpr: Any, sources: Iterable[Any], without: Any = None) -> set[Any]:
    """The variables that are computed from any of the sources. A nested call counts as a whole."""
    found = set(sources)
    for equation in jaxpr.eqns:
        if equation is not without and any(
            is_among(variable, found) for variable in equation.invars
        ):
            found.update(equation.outvars)
    return found


def is_among(variable: Any, variables: set[Any]) -> bool:
    return not isinstance(variable, Literal) and variable in variables


def equations(jaxpr: Any, around: tuple[str, ...] = ()) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """Nested ones too, each with the names of the primitives that it lies in."""
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        yield equation, around
        for nested in jax.tree.leaves(equation.params):
            if hasattr(nested, "eqns"):
                yield from equations(nested, (*around, equation.primitive.name))
