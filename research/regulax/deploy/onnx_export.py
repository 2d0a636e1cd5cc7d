"""A classifier's pure function as an ONNX model, which is run before it is trusted."""

import contextlib
import importlib.util
import io
import logging
from collections.abc import Iterator

import jax
import numpy as np

from regulax.deploy.classifier import Classifier
from regulax.errors import InputError
from regulax.platforms import traced_for

INPUT, OUTPUT = "inputs", "probabilities"
TOLERANCE = 1e-4
_OPSET = 21


def require() -> None:
    if importlib.util.find_spec("jax2onnx") is None:
        raise InputError("ONNX needs jax2onnx. In the regulax checkout, run: pip install '.[onnx]'")


def export(classifier: Classifier, examples: np.ndarray) -> bytes:
    """For batches of any size. It is tried on `examples`, together and on the first alone."""
    with jax.default_matmul_precision("highest"):
        wanted = np.asarray(jax.jit(classifier.apply)(examples))
    try:
        with _converting():
            import jax2onnx
            import onnx_ir.passes.common
            import onnxruntime

            names = {"input_names": [INPUT], "output_names": [OUTPUT], "model_name": "regulax"}
            shapes = [("N", *examples.shape[1:])]
            model = jax2onnx.to_onnx(lambda x: classifier.apply(x), shapes, opset=_OPSET, **names)
            # Unused constants would make onnxruntime warn whenever the model is opened.
            tidy = onnx_ir.passes.common.RemoveUnusedNodesPass()(onnx_ir.from_proto(model)).model
            content = onnx_ir.to_proto(tidy).SerializeToString()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        found = [session.run(None, {INPUT: batch})[0] for batch in (examples, examples[:1])]
        gap = abs(np.concatenate(found) - np.r_[wanted, wanted[:1]]).max()
    except Exception as error:  # a converter fails in many ways
        reason = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:300]
        if "_DimExpr" in reason:
            reason = "it needs the batch's size as a number; write x.shape[0] for len(x)"
        raise _refusal(classifier, reason) from error
    if not gap <= TOLERANCE:
        raise _refusal(classifier, f"onnxruntime's probabilities differ by {gap:.2g}")
    return content


def _refusal(classifier: Classifier, reason: str) -> InputError:
    name = type(classifier.model).__name__
    if methods := [type(own).__name__ for own in classifier.methods if own.has("predict")]:
        name += f" with {' and '.join(methods)}"
    return InputError(
        f"{name} cannot be exported to ONNX ({reason}). Leave out --onnx, or choose another --arm."
    )


@contextlib.contextmanager
def _converting() -> Iterator[None]:
    """jax2onnx swaps JAX's functions for its own, and prints and logs as it goes."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    jax.clear_caches()
    try:
        with traced_for("gpu"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(level)
        jax.clear_caches()  # no trace of the swapped functions may reach training
