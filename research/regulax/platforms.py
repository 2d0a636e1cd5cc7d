"""All that is done differently by platform. docs/performance.md has the timings behind it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import jaxlib

# Has some work done by a process that may open the device, and gives its result.
Do = Callable[[Callable[[], Any]], Any]


class Tactics(NamedTuple):
    """They change the speed and the rounding of a run, and nothing else."""

    own_kernels: bool  # those of `models/kernels.py`
    steps_heavy_nets: bool  # from Python, and scores them in batches that stay in the cache
    packs: bool  # vectorizes runs
    queues: bool  # the device works while the host goes on, and should never wait for it
    stem_pixels: int  # in a batch through a frozen stem
    staged_rows: int  # that the host sends at once
    staged_bytes: int  # the same, for examples that are streamed
    patches: bool = False  # every convolution is a matrix product


_CPU = Tactics(True, True, False, False, 2**17, 2**16, 2**26)
_ACCELERATOR = Tactics(False, False, True, True, 2**22, 2**23, 2**29)
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,  # where it can
    "xla_disable_hlo_passes": "cse_barrier_expander",  # it would drop barriers before fusing
}
if jaxlib.__version__ == "0.10.2":
    # Its fused sums are wrong past 32,768 rows (JAX issue 39103), so nothing is fused there.
    _CPU_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
_assumed: ContextVar[Tactics | None] = ContextVar("tactics", default=None)


def tactics(platform: str | None = None) -> Tactics:
    """Those of an enclosing `traced_for`, or else of the platform, by default this process's."""
    return _assumed.get() or _tactics_of(platform or jax.default_backend())


def _tactics_of(platform: str) -> Tactics:
    return _CPU if platform == "cpu" else _ACCELERATOR


@contextmanager
def traced_for(platform: str | Tactics) -> Iterator[None]:
    token = _assumed.set(_tactics_of(platform) if isinstance(platform, str) else platform)
    try:
        yield
    finally:
        _assumed.reset(token)


def stopwatch() -> Callable[[], float]:
    """Gives the seconds since now. On a CPU, it leaves out those spent waiting for a core."""
    clocks = [time.perf_counter, *[time.process_time] * (not tactics().queues)]
    starts = [clock() for clock in clocks]
    return lambda: min(clock() - start for clock, start in zip(clocks, starts, strict=True))


def jit(function: Callable[..., Any], platform: str | None = None, **options: Any) -> Any:
    """For each outermost `jax.jit`."""
    on_cpu = (platform or jax.default_backend()) == "cpu"
    return jax.jit(function, compiler_options=_CPU_OPTIONS if on_cpu else None, **options)
