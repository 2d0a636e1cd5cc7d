"""A predictor's pure function as an ONNX model, which is run before it is trusted."""

import importlib.util
import logging
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr

from regulax.deploy.predictors import Predictor, Regressor
from regulax.errors import InputError
from regulax.platforms import traced_for

INPUT, PROBABILITIES, VALUES = "inputs", "probabilities", "values"
TOLERANCE = 1e-4
_OPSET = 21
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")


def require() -> None:
    if importlib.util.find_spec("jax2onnx") is None:
        raise InputError("ONNX needs jax2onnx. In the regulax checkout, run: pip install '.[onnx]'")


def export(predictor: Predictor, examples: np.ndarray) -> bytes:
    """For batches of any size. It is tried on `examples`, together and on the first alone."""
    import onnxruntime

    with jax.default_matmul_precision("highest"):
        wanted = np.asarray(jax.jit(predictor.apply)(examples))
    is_value = isinstance(predictor, Regressor)
    try:
        content = _converted(
            predictor.apply, predictor.shape, VALUES if is_value else PROBABILITIES
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        found = [session.run(None, {INPUT: batch})[0] for batch in (examples, examples[:1])]
        gap = abs(np.concatenate(found) - np.r_[wanted, wanted[:1]]).max()
        gap /= abs(wanted).max() if is_value else 1
    except Exception as error:  # a converter fails in many ways
        reason = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:300]
        if "_DimExpr" in reason:
            reason = "it needs the batch's size as a number; write x.shape[0] for len(x)"
        raise _refusal(predictor, reason) from error
    if not gap <= TOLERANCE:
        raise _refusal(predictor, f"onnxruntime's outputs differ by {gap:.2g}")
    return content


def _refusal(predictor: Predictor, reason: str) -> InputError:
    name = type(predictor.model).__name__
    if methods := [type(own).__name__ for own in predictor.methods if own.has("predict")]:
        name += f" with {' and '.join(methods)}"
    return InputError(
        f"{name} cannot be exported to ONNX ({reason}). Leave out --onnx, or choose another --arm."
    )


def _converted(function: Callable[[Any], Any], shape: tuple[int, ...], output: str) -> bytes:
    """jax2onnx gets the finished trace, since its stand-ins for Flax's layers fail on JAX 0.12."""
    import jax2onnx
    import onnx_ir.passes.common

    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("N"), *shape), np.float32)
    with traced_for("gpu"):
        traced = jax.make_jaxpr(lambda x: function(x))(batch)  # anew, and not as traced for a CPU
    needed, _ = dce_jaxpr(traced.jaxpr, [True], instantiate=True)
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it logs a traceback for each library that it cannot serve
    try:
        model = jax2onnx.to_onnx(
            lambda x: _replayed(needed, traced.consts, [x])[0],
            [batch],
            model_name="regulax",
            opset=_OPSET,
            input_names=[INPUT],
            output_names=[output],
        )
        # Unused constants would make onnxruntime warn whenever the model is opened.
        tidy = onnx_ir.passes.common.RemoveUnusedNodesPass()(onnx_ir.from_proto(model)).model
        # So would the inner shapes that jax2onnx notes, which are wrong for maps of one pixel.
        (stored := onnx_ir.to_proto(tidy)).graph.ClearField("value_info")
        return stored.SerializeToString()
    finally:
        logging.disable(level)


def _replayed(jaxpr: Any, consts: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """Like `eval_jaxpr`, but in a form that jax2onnx converts rightly: with no nested calls."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *arguments], strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [own.val if isinstance(own, Literal) else known[own] for own in variables]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, _applied(equation, read(equation.invars)), strict=True))
    return read(jaxpr.outvars)


def _applied(equation: Any, given: list[Any]) -> Sequence[Any]:
    """While it converts, jax2onnx has its own `relu` and `max_pool` in the usual ones' place."""
    primitive, how = equation.primitive, equation.params
    if primitive.name == "jit" and how["name"] == "relu":  # a runtime fuses this, but no maximum
        return [jax.nn.relu(*given)]
    if primitive.name in _CALLS:
        inner = how.get("jaxpr", how.get("call_jaxpr"))
        return _replayed(getattr(inner, "jaxpr", inner), getattr(inner, "consts", ()), given)
    if primitive.name == "reduce_window_max" and given[0].ndim == 4:
        window, strides = how["window_dimensions"][1:3], how["window_strides"][1:3]
        x = _padded(given[0], np.finfo(np.float32).min, how["padding"])
        return [nn.max_pool(x, window_shape=window, strides=strides)]
    if primitive.name == "pad" and all(min(own) == own[2] == 0 for own in how["padding_config"]):
        return [_padded(given[0], given[1], how["padding_config"])]
    result = primitive.bind(*given, **how)
    return result if primitive.multiple_results else [result]


def _padded(x: Any, value: Any, widths: Sequence[Sequence[int]]) -> Any:
    """jax2onnx cannot pad a batch of unknown size."""
    for axis, (before, after, *_) in enumerate(widths):
        first, last = (
            [jax.lax.broadcast(value, (*x.shape[:axis], size, *x.shape[axis + 1 :]))]
            if size
            else []
            for size in (before, after)
        )
        x = jax.lax.concatenate([*first, x, *last], axis) if first or last else x
    return x
