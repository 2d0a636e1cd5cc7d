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
    """A marked place in a model, with what the model suggests for it."""

    name: str
    kind: Kind
    shape: tuple[int, ...]  # of one example
    dropout: float | None = None
    normalize: bool = False
    # One trace stands for many uses, as under nn.scan, so noise there could not differ by use.
    mapped: bool = field(default=False, compare=False)
    whole: bool = field(default=True, compare=False)  # no shortcut goes around it
    uses: int = field(default=1, compare=False)  # more in a module that is called again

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

    Dropout goes by default to `output` sites, at the rate `dropout` unless that is None.
    Normalization goes to `preactivation` sites, unless `normalize` says otherwise.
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
