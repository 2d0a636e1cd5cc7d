"""What makes a run the same run: its settings, its data and the code that computes it."""

import functools
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from regulax.execution.bytecode import code_digest
from regulax.execution.job import Source
from regulax.training import loop
from regulax.training.program import Program
from regulax.training.run import Run

# Each digest in a record's identity, and what it means when it alone differs.
REASONS = {
    "jax": "JAX changed",
    "data": "the data changed",
    "loop": "regulax's training loop, or Python, changed",
    "program": "the code of the model, a method or a measure changed",
    "stopping": "the code of a stopping rule changed",
    "test": "test data is now scored, or no longer",
    "values": "a value changed",
}


def digest(*parts: Any) -> str:
    """Of text, numbers and arrays."""
    hashed = hashlib.sha256()
    for part in parts:
        array = np.asarray(part if isinstance(part, np.ndarray | np.generic) else repr(part))
        hashed.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return hashed.hexdigest()[:20]


def program_digest(program: Program) -> str:
    """Of all that is traced, with its constants, and with no names of files or lines."""
    texts, constants = [], []
    for function, arguments in program.calls():
        traced = function.trace(*arguments)
        # Always lowered for CPU, so that a login node and a GPU node agree.
        module = traced.lower(lowering_platforms=("cpu",)).compiler_ir().operation
        texts.append(module.get_asm(large_elements_limit=None, enable_debug_info=False))
        # From JAX 0.12, large constants are hidden arguments, and no part of the text.
        constants += [_plain(constant) for constant in _constants(traced.jaxpr)]
    if any("_callback" in text for text in texts):
        blueprint = program.blueprint
        kinds = tuple(type(method) for method in blueprint.methods)
        texts.append(code_digest(type(blueprint.network.model), kinds, blueprint.measures))
    return digest(*(np.frombuffer(text.encode(), np.uint8) for text in texts), *constants)


def _constants(jaxpr: Any) -> Iterator[Any]:
    yield from getattr(jaxpr, "consts", ())
    inner = getattr(jaxpr, "jaxpr", jaxpr)
    for variable in [*(v for eqn in inner.eqns for v in eqn.invars), *inner.outvars]:
        if isinstance(variable, Literal) and np.ndim(variable.val):
            yield variable.val
    for eqn in inner.eqns:
        for nested in jax.tree.leaves(eqn.params):
            if hasattr(nested, "eqns"):
                yield from _constants(nested)


def _plain(constant: Any) -> np.ndarray:
    is_key = jax.dtypes.issubdtype(getattr(constant, "dtype", float), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(constant) if is_key else constant)


def host_digests(run: Run) -> dict[str, str]:
    """Of the code that no trace sees, as the process that trains has loaded it."""
    stopping = code_digest(*map(type, run.stoppers))
    return {"jax": jax.__version__, "loop": _loop_digest(), "stopping": stopping[:20]}


def run_digests(run: Run, source: Source) -> dict[str, str]:
    """Of the data and the values."""
    # Class names and preprocessing are stored with the weights.
    described = (source.fingerprint, json.dumps(source.about))
    parts = (run.train, run.validation)
    rules = code_digest(*map(vars, run.stoppers))
    host = (rules, run.metric * bool(run.stoppers), run.order, run.evaluate_every, run.train_sample)
    test = [a for part in (run.test, run.copied) if part for a in (part.rows, part.labels)]
    return {
        "data": digest(*described, *(a for part in parts for a in (part.rows, part.labels))),
        "values": digest(*host, *jax.tree.leaves(run.values)),
        "test": digest(*test),
    }


@functools.cache
def _loop_digest() -> str:
    return code_digest(loop.start, loop.train, loop.score, Run.batches, Run.sample, Run.watched)[
        :20
    ]
