"""Handing calls to workers, so that each compiles as few programs as it can."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Self

import loky

from regulax.errors import InputError
from regulax.execution import signals, worker
from regulax.execution.compilation import use_cache
from regulax.execution.hosts import agreed
from regulax.execution.job import Findings
from regulax.execution.machine import Machine
from regulax.execution.options import Options
from regulax.execution.pool import Process
from regulax.store.folder import Folder
from regulax.training.run import Run

_ATTEMPTS = 3


class WorkerDied(OSError):
    """A call took its worker with it, every time."""


@dataclass(eq=False)
class Call:
    method: str
    argument: Any
    program: Hashable = None
    deaths: int = 0
    result: Any = None


class Crew:
    """Worker processes or, with none, this process itself."""

    def __init__(self, folder: Folder, options: Options, machine: Machine) -> None:
        self.machine = machine
        self._setup = (Folder(folder.path.resolve()), options, machine.mesh)
        self._processes = [Process(environment) for environment in machine.workers]
        self._knows: dict[Process, set[Hashable]] = {process: set() for process in self._processes}
        self._local = worker.Worker(*self._setup)
        if not self._processes:
            use_cache()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        for process in self._processes:
            process.close()

    @property
    def size(self) -> int:
        return max(1, len(self._processes))

    def examine(self, groups: list[list[Run]]) -> list[Sequence[Findings | InputError]]:
        if not self._processes:
            return [self._local.examine(runs) for runs in groups]
        calls = [Call("examine", runs) for runs in groups]
        self.perform(calls)
        return [call.result for call in calls]

    def perform(
        self,
        calls: Sequence[Call],
        starting: Callable[[Call], bool] = lambda call: True,
        ended: Callable[[Call], None] | None = None,
    ) -> None:
        """Make each call that `starting` allows. `ended` sees its result, or a `WorkerDied`."""
        with signals.deferred():
            if self._processes:
                self._share(list(calls), starting, ended or _raise_death)
                return
            for call in filter(starting, calls):
                if signals.stop_requested.is_set():
                    raise signals.Interrupted
                # In a distributed study, the other hosts make the same call.
                agreed((call.method, call.argument))
                call.result = getattr(self._local, call.method)(call.argument)
                (ended or _raise_death)(call)

    def _share(
        self, waiting: list[Call], starting: Callable[[Call], bool], ended: Callable[[Call], None]
    ) -> None:
        busy: dict[Future, tuple[Process, Call]] = {}
        while waiting or busy:
            if signals.stop_requested.is_set():
                self._interrupt(busy)
            idle = [p for p in self._processes if all(p is not own for own, _ in busy.values())]
            while idle and waiting:
                call = self._next(idle[0], waiting)
                if call.deaths or starting(call):
                    process = idle.pop(0)
                    self._knows[process].add(call.program)
                    future = process.submit(worker.call, self._setup, call.method, call.argument)
                    busy[future] = process, call
            for future in wait(busy, timeout=0.2, return_when=FIRST_COMPLETED).done:
                process, call = busy.pop(future)
                if self._collect(future, process, call):
                    ended(call)
                else:
                    waiting.insert(0, call)

    def _next(self, process: Process, waiting: list[Call]) -> Call:
        """A program that this worker has, else one that no worker has, else any."""
        known = set().union(*self._knows.values())
        own = self._knows[process]
        call = min(waiting, key=lambda call: (call.program not in own, call.program in known))
        waiting.remove(call)
        return call

    def _collect(self, future: Future, process: Process, call: Call) -> bool:
        """Whether the call has ended. If its worker was stopped from outside, it is tried again."""
        if not isinstance(future.exception(), loky.BrokenProcessPool | signals.Interrupted):
            call.result = future.result()
            if call.method == "examine":
                found = (f.digests["program"] for f in call.result if isinstance(f, Findings))
                self._knows[process].update(found)
            return True
        call.deaths += 1
        self._knows[process].clear()
        if not signals.stop_requested.is_set():
            process.restart()
        reason = str(future.exception())
        call.result = WorkerDied(
            f"A worker died {_ATTEMPTS} times: {' '.join(reason.split())[:400]}"
        )
        return call.deaths >= _ATTEMPTS

    def _interrupt(self, busy: dict[Future, tuple[Process, Call]]) -> None:
        training = {future: p for future, (p, call) in busy.items() if call.method == "train"}
        for process in training.values():
            process.interrupt()
        wait(training)
        raise signals.Interrupted


def _raise_death(call: Call) -> None:
    if isinstance(call.result, WorkerDied):
        raise call.result
