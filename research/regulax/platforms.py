"""All that is done differently by platform. docs/performance.md has the timings behind it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import jaxlib


class Tactics(NamedTuple):
    """They change the speed and the rounding of a run, and nothing else."""

    own_kernels: bool  # patches for a first convolution, and hand-written gradients
    steps_heavy_nets: bool  # from Python, and scores them in batches that stay in the cache
    packs: bool  # vectorizes runs
    stem_pixels: int  # in a batch through a frozen stem
    compiler_options: dict[str, Any]


_CPU = Tactics(True, True, False, 2**17, {"xla_cpu_prefer_vector_width": 512,"xla_disable_hlo_passes":"cse_barrier_expander"})  # where it can
if jaxlib.__version__ == "0.10.2":
    # Its fused sums are wrong past 32,768 rows (JAX issue 39103), so nothing is fused there.
    _CPU.compiler_options["xla_cpu_experimental_ynn_fusion_type"] = (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    )
_ACCELERATOR = Tactics(False, False, True, 2**22, {})
_assumed: ContextVar[str | None] = ContextVar("platform", default=None)


def tactics(platform: str | None = None) -> Tactics:
    """By default, for the platform that this process computes on."""
    return _CPU if (platform or _assumed.get() or jax.default_backend()) == "cpu" else _ACCELERATOR


def stopwatch() -> Callable[[], float]:
    """Gives the seconds since now. On a CPU, it leaves out those spent waiting for a core."""
    clocks = [time.perf_counter, *[time.process_time] * (tactics() is _CPU)]
    starts = [clock() for clock in clocks]
    return lambda: min(clock() - start for clock, start in zip(clocks, starts, strict=True))


@contextmanager
def traced_for(platform: str) -> Iterator[None]:
    token = _assumed.set(platform)
    try:
        yield
    finally:
        _assumed.reset(token)


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """For each outermost `jax.jit`."""
    return jax.jit(function, compiler_options=tactics().compiler_options, **options)
