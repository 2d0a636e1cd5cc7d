"""What tracing a model shows of it: its sites, its own layers, and how it reads its inputs."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import Literal

from regulax.errors import InputError
from regulax.models.adapters import FromNNX, in_mode
from regulax.models.sites import Site, filled

_MARK = "regulax site "


@dataclass(frozen=True)
class Anatomy:
    sites: tuple[Site, ...]  # the input, then every site that the model marks
    layers: frozenset[str]
    takes_ids: bool  # it reads its inputs as whole numbers, as for an embedding


def anatomy(model: nn.Module, shape: tuple[int, ...]) -> Anatomy:
    sites: dict[str, Site] = {}
    layers = set(model.layers() if isinstance(model, FromNNX) else ())

    def note(x: jax.Array, site: Site) -> jax.Array:
        uses = sites[site.id].uses + 1 if site.id in sites else 1
        sites[site.id] = dataclasses.replace(site, uses=uses)
        return checkpoint_name(x, f"{_MARK}{x.ndim} {site.id}")

    def watch(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if isinstance(layer, nn.Embed) and context.method_name == "__call__":
            ids = args[0] if args else kwargs["inputs"]
            if jnp.issubdtype(ids.dtype, jnp.floating):
                raise InputError(
                    'An embedding needs integers: give it x.astype(int), with standardize="none".'
                )
        attends = isinstance(layer, nn.MultiHeadDotProductAttention) and layer.dropout_rate
        if attends or (isinstance(layer, nn.Dropout) and layer.rate):
            layers.add("dropout")
        if isinstance(layer, nn.BatchNorm):
            layers.add("batch_norm")
        return call(*args, **kwargs)

    def run(key: jax.Array, x: jax.Array) -> jax.Array:
        ready, mode = in_mode(model, True)
        return ready.init_with_output({"params": key, "dropout": key}, x, **mode)[0]

    # Only shapes, so that nothing enters a trace that may be under way.
    given = jax.eval_shape(lambda: (jax.random.key(0), jnp.zeros((1, *shape))))
    with filled(note), nn.intercept_methods(watch):
        jaxpr = jax.make_jaxpr(run)(*given).jaxpr
    weights, inputs = (following(jaxpr, [source]) for source in jaxpr.invars)
    mapped, whole, fixed = set(), set(), set()
    for mark, around in equations(jaxpr):
        if mark.primitive.name != "name" or not mark.params["name"].startswith(_MARK):
            continue
        rank, name = mark.params["name"].removeprefix(_MARK).split(" ", 1)
        if "jit" in around:
            raise InputError(
                f"The site {name} lies under a jit, whose cache would give all arms the same "
                "code. Remove it: regulax compiles the whole step."
            )
        if {"scan", "while"} & set(around) or mark.outvars[0].aval.ndim > int(rank):
            mapped.add(name)
        if not around and not is_among(jaxpr.outvars[0], following(jaxpr, jaxpr.invars[1:], mark)):
            whole.add(name)  # no path from the inputs to the logits goes around it
        if not around and mark.outvars[0] not in weights:
            fixed.add(name)
    marked = [
        dataclasses.replace(site, mapped=n in mapped, whole=n in whole, learned=n not in fixed)
        for n, site in sites.items()
    ]
    takes_ids = _reads_ids(jaxpr, inputs - weights)
    first = Site("input", "input", shape, learned=False)
    return Anatomy((first, *marked), frozenset(layers), takes_ids)


def following(jaxpr: Any, sources: Iterable[Any], without: Any = None) -> set[Any]:
    """The variables that are computed from any of the sources. A nested call counts as a whole."""
    reached = set(sources)
    for equation in jaxpr.eqns:
        if equation is not without and any(is_among(v, reached) for v in equation.invars):
            reached.update(equation.outvars)
    return reached


def flops(jaxpr: Any) -> int:
    """Of matrix products and convolutions, as papers count them: two for a multiply and add."""
    total = 0
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        name, how, output = equation.primitive.name, equation.params, equation.outvars[:1]
        if name == "dot_general" and output[0].aval.ndim:  # a scalar is some norm for the history
            summed = (equation.invars[0].aval.shape[n] for n in how["dimension_numbers"][0][0])
            total += 2 * output[0].aval.size * math.prod(summed)
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            taps = kernel.size // kernel.shape[how["dimension_numbers"].rhs_spec[0]]
            total += 2 * output[0].aval.size * taps // math.prod(how["lhs_dilation"])
        nested = [flops(own) for own in jax.tree.leaves(how) if hasattr(own, "eqns")]
        total += max(nested) if name == "cond" else sum(nested) * how.get("length", 1)
    return total


def is_among(variable: Any, variables: set[Any]) -> bool:
    return not isinstance(variable, Literal) and variable in variables


def equations(jaxpr: Any, around: tuple[str, ...] = ()) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """All equations, nested ones too, each with the names of the primitives around it."""
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        yield equation, around
        for nested in jax.tree.leaves(equation.params):
            if hasattr(nested, "eqns"):
                yield from equations(nested, (*around, equation.primitive.name))


def _reads_ids(jaxpr: Any, plain: set[Any]) -> bool:
    """Whether what follows from the inputs alone is made an integer, or tested for equality."""
    for equation in jaxpr.eqns:
        name, among = equation.primitive.name, [is_among(v, plain) for v in equation.invars]
        if not any(among):
            continue
        is_float = jnp.issubdtype(equation.invars[among.index(True)].aval.dtype, jnp.floating)
        is_cast = name == "convert_element_type"
        is_cast = is_cast and jnp.issubdtype(equation.params["new_dtype"], jnp.integer)
        if is_float and (is_cast or (name == "eq" and not all(among))):
            return True
        inner = getattr(nested := equation.params.get("jaxpr"), "jaxpr", nested)
        if inner is not None and len(inner.invars) == len(among):
            pairs = list(zip(inner.invars, among, strict=True))
            ours = following(inner, (variable for variable, is_plain in pairs if is_plain))
            others = following(inner, (variable for variable, is_plain in pairs if not is_plain))
            if _reads_ids(inner, ours - others):
                return True
    return False
