"""The ways to compute many runs of one model, and finding out on the device which are fastest."""

import contextlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from regulax.devices import loop
from regulax.devices.engine import Engine
from regulax.devices.mesh import device_memory
from regulax.training.program import Program

_SIZES = 1, 8, 64  # few, since each is compiled for every program
_BUSY = 2 * 10**8  # weights and activations in a step, which leave no part of a device idle
_MEMORY_SHARE = 0.6


@dataclass(frozen=True)
class Form:
    """A size of pack, with its convolutions as XLA's own, which a pack groups, or by patches."""

    size: int
    patches: bool = False
    step_seconds: float = 0.0  # these two are 0 if there was nothing to choose from
    compile_seconds: float = 0.0

    def __str__(self) -> str:
        return f"packs of {self.size}" + " by patches" * self.patches


def most_runs(program: Program, mesh: tuple[int, int]) -> int:
    """The largest pack that the devices' memory is likely to hold."""
    active = max(program.blueprint.slice_size, 256) * program.activations
    fitting = _MEMORY_SHARE * mesh[1] * device_memory() / (4 * (3 * program.held + 4 * active))
    return max(1, min(_SIZES[-1], int(fitting))) * mesh[0]


def candidates(program: Program, mesh: tuple[int, int]) -> list[Form]:
    most = max(1, min(most_runs(program, mesh) // mesh[0], _BUSY * mesh[1] // program.work))
    sizes = [size for size in _SIZES if size <= most]
    forms = [Form(size * mesh[0]) for size in sizes]
    return forms + [Form(form.size, True) for form in forms[1:] if program.convolves]


def fastest(
    forms: list[Form], engine_for: Callable[[Form], Engine], threads: Executor | None
) -> list[Form]:
    """Time the forms, and keep those that are worth compiling for each further program.

    One that fails is left out: it may lack memory, or a method may not be fit for `vmap`.
    """
    if len(forms) == 1:
        return forms
    engines, timed = {form: engine_for(form) for form in forms}, []
    for engine in engines.values() if threads else ():
        with contextlib.suppress(Exception):
            engine.compile_ahead(threads)  # type: ignore[arg-type]
    began, compiling = time.perf_counter(), 0.0
    for engine in engines.values():  # all first, since compiling runs kernels on the device too
        with contextlib.suppress(Exception):
            engine.wait_until_compiled()
        compiling = compiling or time.perf_counter() - began
    for form in forms:
        run = (engine := engines.pop(form)).runs[0]
        with contextlib.suppress(Exception):
            seconds = loop.step_seconds(engine)
            timed.append(replace(form, step_seconds=seconds, compile_seconds=compiling))
    return worthwhile(timed, run.steps_per_epoch * run.epochs) or forms[:1]


def worthwhile(timed: Sequence[Form], steps: int) -> list[Form]:
    """From the smallest. A pack must beat smaller ones, which must save more than they cost."""
    kept: list[Form] = []
    for form in sorted(timed, key=lambda form: (form.size, form.step_seconds)):
        if not kept or (form.size > kept[-1].size and form.step_seconds < _cost(kept, form.size)):
            saved = [(form.step_seconds - own.step_seconds) * steps for own in kept]
            kept = [own for own, s in zip(kept, saved, strict=True) if s > own.compile_seconds]
            kept.append(form)
    return kept


def cover(forms: Sequence[Form], runs: int) -> list[Form]:
    """The packs that train so many runs soonest. The last may be filled up with copies."""
    *smaller, largest = forms
    whole, rest = divmod(runs, largest.size)
    if rest and smaller and _cost(smaller, rest) < largest.step_seconds:
        return [largest] * whole + cover(smaller, rest)
    return [largest] * (whole + bool(rest))


def _cost(forms: Sequence[Form], runs: int) -> float:
    return sum(form.step_seconds for form in cover(forms, runs))
