"""Worker processes, and handing them calls so that each compiles as few programs as it can."""

import contextlib
import functools
import gc
import json
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import jax
import loky
import psutil

from regulax.devices.compiled import use_cache
from regulax.execution import signals
from regulax.execution.hosts import agreed, in_step
from regulax.execution.jobs import Options, Trace
from regulax.execution.machine import Machine, jax_settings
from regulax.execution.worker import Worker
from regulax.platforms import traced_for
from regulax.store.folder import Folder

Item = TypeVar("Item")
Result = TypeVar("Result")

Epoch = Callable[[str, dict[str, float]], object]  # gets a run's id and a row of its history
_ATTEMPTS = 3


@dataclass(eq=False)
class Call(Generic[Item, Result]):
    """A method of `Worker`, on a pack of jobs or runs."""

    method: Callable[[Worker, list[Item]], Result]
    pack: list[Item]
    program: str | None = None  # the digest of what it compiles
    result: Result | None = None
    deaths: int = 0
    death: str = ""  # set if it took its worker with it every time


class WorkerPool:
    """Worker processes or, with none, this process itself."""

    def __init__(
        self, folder: Folder, options: Options, machine: Machine, tell: Epoch | None = None
    ) -> None:
        self.machine, self.size = machine, max(1, len(machine.workers))
        setup = Folder(folder.path.resolve()), options, machine.mesh
        # Workers append what they tell to a file on this machine, and this process passes it on.
        self._tell, self._spool = tell, tempfile.NamedTemporaryFile(delete=False)  # noqa: SIM115
        self.fractions: dict[str, float] = {}  # of its steps that a run has taken
        self._setup = *setup, functools.partial(_append, self._spool.name)
        self._processes = [_Process(environment) for environment in machine.workers]
        self._local = Worker(*setup, self._hear)
        if not self._processes:
            use_cache()

    def start(self) -> None:
        """Otherwise, each worker starts at its first call."""
        for process in self._processes:
            process.start()

    def __enter__(self) -> Self:
        # To learn its platform by itself, this process would have to open the devices.
        self._assuming = contextlib.ExitStack()
        if self._processes:
            self._assuming.enter_context(traced_for(self.machine.platform))
        return self

    def __exit__(self, *_: object) -> None:
        self._assuming.close()
        for process in self._processes:
            process.stop()
        self._local.programs.close()
        self._spool.close()
        Path(self._spool.name).unlink(missing_ok=True)

    def on_a_device(self, work: Callable[[], Result]) -> Result:
        """A GPU is opened only by its worker. On a CPU, this process has all the cores."""
        if self.machine.platform == "cpu" or not self._processes:
            return work()
        return self.map([Call(Worker.do, [work])])[0]

    def map(self, calls: Sequence[Call[Any, Result]]) -> list[Result]:
        if not self._processes and all(call.method is Worker.examine for call in calls):
            return [call.method(self._local, call.pack) for call in calls]  # on this host alone
        self.perform(calls)
        if deaths := [call.death for call in calls if call.death]:
            raise OSError(deaths[0])
        return [call.result for call in calls]  # type: ignore[misc]

    def perform(
        self,
        calls: Sequence[Call],
        starting: Callable[[Call], bool] = lambda call: True,
        ended: Callable[[Call], None] = lambda call: None,
    ) -> None:
        """Make each call that `starting` allows."""
        with signals.deferred():
            if self._processes:
                self._share(list(calls), starting, ended)
                return
            for call in filter(starting, calls):
                if signals.stop_requested.is_set():
                    raise signals.Interrupted
                agreed(call)  # in a distributed study, the other hosts make it too
                with in_step():
                    call.result = call.method(self._local, call.pack)
                ended(call)

    def _share(
        self, waiting: list[Call], starting: Callable[[Call], bool], ended: Callable[[Call], None]
    ) -> None:
        busy: dict[Future, tuple[_Process, Call]] = {}
        while waiting or busy:
            if signals.stop_requested.is_set():
                saving = [future for future in busy if busy[future][1].method is Worker.train]
                for future in saving:
                    busy[future][0].interrupt()
                for future in wait(saving).done:
                    if isinstance(error := future.exception(), OSError):  # nothing was saved
                        raise error
                raise signals.Interrupted
            working = [process for process, _ in busy.values()]
            idle = [process for process in self._processes if process not in working]
            while idle and waiting:
                # A program that this worker has, else one that no worker has, else any.
                has, known = idle[0].programs, set().union(*(p.programs for p in self._processes))
                call = min(waiting, key=lambda c: (c.program not in has, c.program in known))
                waiting.remove(call)
                if call.deaths or starting(call):
                    busy[idle[0].submit(self._setup, call)] = idle[0], call
                    del idle[0]
            done = wait(busy, timeout=0.2, return_when=FIRST_COMPLETED).done
            self._pass_on()
            for future in done:
                process, call = busy.pop(future)
                if process.collect(future, call):
                    ended(call)
                else:
                    waiting.insert(0, call)

    def _pass_on(self) -> None:
        lines, _, unfinished = self._spool.read().rpartition(b"\n")
        self._spool.seek(-len(unfinished), os.SEEK_CUR)
        for line in lines.splitlines():
            self._hear(*json.loads(line))

    def _hear(self, run: str, news: float | dict[str, float]) -> None:
        if not isinstance(news, dict):
            self.fractions[run] = news
        elif self._tell:
            self._tell(run, news)


def _append(path: str, *told: Any) -> None:
    with Path(path).open("ab", buffering=0) as file:
        file.write(f"{json.dumps(told)}\n".encode())


class _Process:
    """A spawned worker with an executor of its own, so that its death leaves the others at work."""

    def __init__(self, environment: dict[str, str]) -> None:
        # loky would take a loaded data set for a leak, and restart the worker.
        self._environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18", **environment}
        self._settings = jax_settings()
        self.programs: set[str | None] = set()
        self._executor: Any = None

    def submit(self, setup: tuple[Any, ...], call: Call) -> Future:
        """The call travels by cloudpickle, so a notebook's classes arrive too."""
        if self._executor is None:
            self.start()
        try:
            future = self._executor.submit(_serve, setup, call)
        except loky.BrokenProcessPool:
            self.start()
            future = self._executor.submit(_serve, setup, call)
        self.programs.add(call.program)
        return future

    def collect(self, future: Future, call: Call) -> bool:
        """Whether the call has ended. If its worker was stopped from outside, it is tried again."""
        if not isinstance(future.exception(), loky.BrokenProcessPool | signals.Interrupted):
            call.result = future.result()
            traces = future.result() if call.method is Worker.examine else ()
            self.programs.update(t.digests["program"] for t in traces if isinstance(t, Trace))
            return True
        call.deaths += 1
        if not signals.stop_requested.is_set():
            self.start()
        if call.deaths >= _ATTEMPTS:
            reason = " ".join(str(future.exception()).split())[:400]
            call.death = f"A worker died {_ATTEMPTS} times: {reason}"
        return bool(call.death)

    def interrupt(self) -> None:
        """Ask it to save and stop."""
        with contextlib.suppress(psutil.Error, loky.BrokenProcessPool):
            psutil.Process(self._pid.result()).terminate()

    def stop(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)

    def start(self) -> None:
        self.stop()
        self.programs = set()
        self._executor = loky.ProcessPoolExecutor(
            1, initializer=_settle, initargs=(os.getpid(), self._settings), env=self._environment
        )
        with signals.hidden_from_children():
            self._pid = self._executor.submit(os.getpid)


def _settle(parent: int, settings: dict[str, Any]) -> None:
    def follow() -> None:
        """End this worker when its parent ends, even by SIGKILL."""
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
    # Ctrl-C reaches the whole process group; the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in signals.TERMINATING:
        signal.signal(number, signals.stop_soon)
    # A worker has one core, so a dispatch thread would only add hand-overs.
    for name, value in (settings | {"jax_cpu_enable_async_dispatch": False}).items():
        jax.config.update(name, value)
    use_cache()
    # Tracing makes millions of objects, and each full collection would visit every module.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


_worker: Worker | None = None


def _serve(setup: tuple[Any, ...], call: Call) -> Any:
    """The entry point in a worker process, which serves one command."""
    global _worker
    _worker = _worker or Worker(*setup)
    return call.method(_worker, call.pack)
