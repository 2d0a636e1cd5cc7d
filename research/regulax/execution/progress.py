"""A progress bar with the time remaining; in a log, a line now and then."""

import datetime
import time
from collections.abc import Iterable
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn

from regulax.store.claims import Claims

_LOG_SECONDS = 30


class RunProgress(Progress):
    """`expected` counts the runs still to end, those in `running` included."""

    def __init__(self, console: Console, claims: Claims) -> None:
        self.expected = 0
        self.stage = ""
        self.running: dict[str, int] = {}  # the first run of each pack, and the pack's size
        self._claims, self._done = claims, 0
        self._began = self._logged = time.monotonic()
        columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[text]}"))
        live = console.is_interactive or console.is_jupyter
        super().__init__(
            *columns, console=console, transient=True, refresh_per_second=2, disable=not live
        )
        self.add_task("", text="")

    def begin(self, stage: str, expected: int) -> None:
        self.stage, self.expected = stage, expected
        if not self._done:
            self._began = time.monotonic()

    def count(self, runs: int) -> None:
        self._done += runs
        self.expected -= runs
        if self.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self.console.print(f"{self.stage}: {self._state()['text']}")

    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.task_ids:
            self.update(task, description=self.stage, **self._state())
        return super().get_renderables()

    def _state(self) -> dict[str, Any]:
        partial = sum(size * self._claims.fraction(run) for run, size in list(self.running.items()))
        done, total = self._done + partial, self._done + self.expected
        text = f"{self._done} of {total} runs"
        if done:
            left = (time.monotonic() - self._began) * (total - done) / done
            text += f", {datetime.timedelta(seconds=round(left))} left"
        return {"completed": done, "total": max(total, 1), "text": text}
