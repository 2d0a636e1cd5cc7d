"""Sites: the places where a model lets regularizers act."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, get_args

import flax.linen as nn
import jax

from regulax.errors import unknown

Kind = Literal["input", "preactivation", "output", "branch"]


@dataclass(frozen=True)
class Site:
    """A marked place in a model, with what the model suggests for it.

    Attributes:
        name: Its label after the path of the modules around it, such as `block1/conv1`.
        kind: Where in its layer it lies; see `site`.
        shape: Of one example.
        dropout: The suggested rate, or None where dropout does not go by default.
        normalize: Whether normalization goes here by default.
        mapped: Whether one trace stands for many uses, as under nn.scan, so noise cannot differ.
        whole: Whether no shortcut goes around it.
        learned: Whether any of the model's weights come before it.
        uses: How often a pass reaches it: more than once in a module that is called again.
    """

    name: str
    kind: Kind
    shape: tuple[int, ...]
    dropout: float | None = None
    normalize: bool = False
    mapped: bool = field(default=False, compare=False)
    whole: bool = field(default=True, compare=False)
    learned: bool = field(default=True, compare=False)
    uses: int = field(default=1, compare=False)

    @property
    def id(self) -> str:
        return "input" if self.kind == "input" else f"{self.name}:{self.kind}"


Filler = Callable[[jax.Array, Site], jax.Array]
_filler: ContextVar[Filler | None] = ContextVar("filler", default=None)
_labels: ContextVar[Counter[tuple[str, str]] | None] = ContextVar("labels", default=None)


def site(
    x: jax.Array,
    name: str,
    kind: Kind = "output",
    *,
    dropout: float | None = 0.5,
    normalize: bool | None = None,
) -> jax.Array:
    """Mark `x` as a site, in an `nn.compact` method or an NNX module. Alone, it returns `x`.

    Args:
        x: Activations, with examples on the first axis and channels on the last.
        name: The layer's name, by which a method's `sites` finds it.
        kind: "preactivation", "output" (after the activation), "branch" (a residual) or "input".
        dropout: The rate suggested for an "output" site, or None to keep dropout away by default.
        normalize: Whether normalization goes here by default. None means at a "preactivation".
    """
    if kind not in get_args(Kind):
        raise unknown("kind of site", kind, get_args(Kind))
    if _filler.get() is None:
        return x
    normalize = kind == "preactivation" if normalize is None else normalize
    rate = dropout if kind == "output" else None
    if (uses := _labels.get()) is not None:
        uses[name, kind] += 1
        name += f"_{uses[name, kind]}" * (uses[name, kind] > 1)
    return _Marker(name, kind, rate, normalize, name=f"{name}_{kind}")(x)


@contextmanager
def filled(filler: Filler) -> Iterator[None]:
    """While a model is traced, pass each of its sites through `filler`."""
    token = _filler.set(filler)
    try:
        yield
    finally:
        _filler.reset(token)


@contextmanager
def numbered() -> Iterator[None]:
    """Inside, a name that comes again becomes `name_2`: NNX modules do not know their paths."""
    token = _labels.set(Counter())
    try:
        yield
    finally:
        _labels.reset(token)


class _Marker(nn.Module):
    """Gives the layers that a site receives a stable place among the parameters."""

    label: str
    kind: Kind
    dropout: float | None
    normalize: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        name = "/".join((*self.path[:-1], self.label))
        filler = _filler.get()
        assert filler
        return filler(x, Site(name, self.kind, x.shape[1:], self.dropout, self.normalize))
