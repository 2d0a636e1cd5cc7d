"""What makes a run the same run: its settings, its data and the code that computes it.

What JAX traces counts by its trace, the rest of regulax by its text, and a stopping rule by what it
decides: see the planner's `StoppingIdentity`.
"""

import dataclasses
import functools
import hashlib
import json
import operator
import re
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from regulax.data import Dataset, Part
from regulax.errors import InputError
from regulax.execution.sources import PACKAGE, failure, local_modules
from regulax.platforms import Do, traced_for
from regulax.store.manifest import MetricEntry
from regulax.training.anatomy import equations
from regulax.training.blueprint import Blueprint
from regulax.training.metrics import NAMED, Metric
from regulax.training.program import Program
from regulax.training.run import Run
from regulax.training.tasks import Prediction

# Each digest in a record's identity, and what it means when it alone differs.
REASONS = {
    "jax": "JAX changed",
    "regulax": "regulax changed",
    "data": "the data changed",
    "pretrained": "the published weights changed",
    "stem": "the code of the frozen stem changed",
    "program": "the code of the model, a method or a measure changed",
    "stopping": "a stopping rule, or the metric beside it, changed",
    "values": "a value changed",
}
# These are traced, or only choose and show runs. An edit to any other file retrains everything.
_NO_PART = {"models", "regularizers", "stats", "study", "tuning", "analysis", "report", "deploy"}
_NO_PART |= {"cli", "testing.py", "wording.py"}
# Traces show only the CPU's forms.
_BY_PLATFORM = ("models/layers.py", "models/kernels.py", "regularizers/normalization.py")


def digest(*parts: Any) -> str:
    """A short hash of arrays and of JSON."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray | np.generic):
            hashed.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        else:
            hashed.update(json.dumps([part], sort_keys=True).encode())
    return hashed.hexdigest()[:20]


def source_digest(files: Iterable[Path]) -> str:
    """Files of regulax count as this process loaded them."""
    return digest(sorted(_LOADED.get(file) or _text_digest(file) for file in files))


def _text_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _stamps() -> dict[Path, tuple[int, int]]:
    statuses = ((file, file.stat()) for file in PACKAGE.rglob("*.py"))
    return {file: (own.st_mtime_ns, own.st_size) for file, own in statuses}


def engine_files(package: Path = PACKAGE) -> list[Path]:
    files = [f for f in package.rglob("*.py") if f.relative_to(package).parts[0] not in _NO_PART]
    return [*files, *(package / file for file in _BY_PLATFORM)]


_STAMPS = _stamps()
_LOADED = {file: _text_digest(file) for file in _STAMPS}
VERSIONS = {"jax": jax.__version__, "regulax": source_digest(engine_files())}
# A cached stem is in no run's trace.
STEM_VERSION = source_digest([*PACKAGE.glob("models/*.py"), *PACKAGE.glob("regularizers/ops/*.py")])


def unchanged_source() -> str:
    """The digest of all of regulax, unless a file was written since this process loaded it."""
    return source_digest(_LOADED) if _stamps() == _STAMPS else ""


def description(*values: Any) -> list[Any] | None:
    """Values as JSON that leaves nothing out, if they hold no code but that of regulax."""

    def described(value: Any) -> Any:
        if isinstance(value, Blueprint):
            parts = jax.tree.unflatten(value.layout, [0.0] * value.layout.num_leaves)
            value = dataclasses.replace(value, layout=parts)
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return repr(value)
        if kind in (tuple, list, dict):
            return [kind.__name__, *map(described, value.items() if kind is dict else value)]
        if not (dataclasses.is_dataclass(value) and kind.__module__.startswith("regulax.")):
            raise TypeError
        fields = (getattr(value, field.name) for field in dataclasses.fields(value))
        return [kind.__module__, kind.__qualname__, *map(described, fields)]

    try:
        return [*map(described, values)]
    except TypeError:
        return None


def trace_digest(calls: Iterable[tuple[Any, tuple[Any, ...]]]) -> tuple[str, bool]:
    """A digest of jitted functions with their constants, and whether they call back to Python."""
    texts, constants, calls_back = [], [], False
    for function, arguments in calls:
        traced = function.trace(*arguments)
        names = {equation.primitive.name for equation, _ in equations(traced.jaxpr)}
        if any("callback" in name or name == "debug_print" for name in names):
            # On a GPU, a callback cannot be lowered for the CPU. Its repr holds an address.
            calls_back = True
            texts.append(re.sub("0x[0-9a-f]+", "", str(traced.jaxpr)))
        else:
            module = traced.lower(lowering_platforms=("cpu",)).compiler_ir().operation
            texts.append(module.get_asm(large_elements_limit=None, enable_debug_info=False))
        # From JAX 0.12, large constants are hidden arguments, and no part of the text.
        constants += traced.jaxpr.consts
        for equation, _ in equations(traced.jaxpr):
            literals = (v.val for v in equation.invars if isinstance(v, Literal))
            constants += filter(np.ndim, literals)
            for nested in jax.tree.leaves(equation.params):
                constants += getattr(nested, "consts", ())
        constants += [v.val for v in traced.jaxpr.jaxpr.outvars if isinstance(v, Literal)]

    def plain(constant: Any) -> np.ndarray:
        is_key = jax.dtypes.issubdtype(getattr(constant, "dtype", float), jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(constant) if is_key else constant)

    return digest(texts, *map(plain, constants)), calls_back


def program_digest(run: Run) -> tuple[Program, str, bool]:
    """A run's program and `trace_digest`, always for a CPU, so that login and GPU nodes agree."""
    with traced_for("cpu"):
        program = Program(run.blueprint, run.values, run.metrics)
        return program, *trace_digest(program.calls())


def local_code_digest() -> str:
    """A digest of the user's files, for code that a trace only calls. A notebook's is random."""
    files = {file for file in local_modules().values() if PACKAGE not in file.parents}
    if not hasattr(sys.modules["__main__"], "__file__"):
        return uuid.uuid4().hex
    return source_digest(files | set(Path(sys.path[0]).resolve().glob("*.py")))


def examples_digest(dataset: Dataset, part: Part) -> str:
    """A digest of some examples' contents, labels and groups, whatever else the data set holds."""
    numbers = dataset.groups_of(part.rows)
    _, firsts, groups = np.unique(numbers, return_index=True, return_inverse=True)
    return digest(dataset.digests[part.rows], part.labels, firsts[groups].astype("<i8"))


def metric_entry(metric: Metric, task: Prediction, do: Do = operator.call) -> MetricEntry:
    """A metric's entry. One that is not the task's is checked, and gets its trace's digest."""
    cls, version = type(metric).__name__, ""
    if metric not in task.metrics:
        if not isinstance(getattr(metric, "higher_is_better", None), bool):
            raise InputError(f"{cls} must set `higher_is_better = True` or `False`.")
        if any(metric.name == usual.name for usual in task.metrics):
            raise InputError(f"Every run has a metric named {metric.name}: rename your {cls}.")
        if metric.balanced and not task.classes:
            raise InputError(f"{cls} has balanced = True, and a regression has no classes.")
        traced, calls_back = do(functools.partial(_traced_metric, metric, task))
        how = metric.balanced, metric.higher_is_better, calls_back and local_code_digest()
        version = digest(traced, how)[:12]
    title = metric.title or metric.name.replace("_", " ").strip()
    facts = {name: getattr(metric, name) for name in MetricEntry.model_fields.keys() - {"version"}}
    words = {"title": title, "heading": metric.heading or title[:1].upper() + title[1:]}
    return MetricEntry.model_validate(facts | words | {"version": version})


def _traced_metric(metric: Metric, task: Prediction) -> tuple[str, bool]:
    cls = type(metric).__name__
    logits = jax.ShapeDtypeStruct((task.outputs,), "f4")
    calls: list[Any] = [
        (jax.jit(metric.per_example), (logits, jax.ShapeDtypeStruct((), task.label_type)))
    ]
    try:
        means = jax.ShapeDtypeStruct(calls[0][0].eval_shape(*calls[0][1]).shape, "f4")
        traced, calls_back = trace_digest([*calls, (jax.jit(metric.from_means), (means,))])
        is_number = jax.eval_shape(metric.from_means, means).shape == () and means.ndim < 2
    except Exception as error:
        raise InputError(f"JAX cannot trace {cls}: {failure(error)['error']}") from error
    if type(metric) in NAMED.values():
        traced = digest(traced, repr(metric))
    elif not is_number:
        raise InputError(f"{cls} must give a number, or a vector that `from_means` makes one.")
    else:
        _try_out(metric, task)
    return traced, calls_back


def _try_out(metric: Metric, task: Prediction) -> None:
    logits = np.random.default_rng(0).normal(size=(64, task.outputs)).astype("f4")
    near = np.r_[logits[:32], logits[:32]]  # half are right
    labels = near.argmax(1) if task.classes else near[:, 0]
    results = jax.vmap(metric.per_example)(jnp.asarray(logits), jnp.asarray(labels))
    tried = metric.value(np.asarray(results), labels)
    if metric.is_fraction and (tried < 0 or tried > 1):
        name = type(metric).__name__
        raise InputError(f"{name} has is_fraction = True, and gave {tried:.3g} on made-up logits.")
