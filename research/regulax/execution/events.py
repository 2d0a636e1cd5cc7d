"""What runs report while they train, for a user's callback and for TensorBoard."""

import importlib.util
import tempfile
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from regulax import places
from regulax.config.forms import as_python
from regulax.errors import InputError
from regulax.store.record import Record

_SENDING_SECONDS = 30


@dataclass(frozen=True)
class Event:
    """What a callback gets. Each run of a table sends its epochs in order, and then its end.

    Attributes:
        kind: "trial" when one has been judged, "epoch" for a row of a run's history, or "end".
        setting, arm, seed: Whose it is. A trial has the seed of the replicate that wanted it.
        step: The epoch or, for a trial, its number among the arm's, from 1.
        scores: By name: the history's columns; at the end, each metric on each part, as in
            `test_accuracy`; for a trial, its validation score. A run that was lost has none.
        values: The tuned values, by the paths of their fields.
    """

    kind: Literal["trial", "epoch", "end"]
    setting: str
    arm: str
    seed: int
    step: int
    scores: dict[str, float]
    values: dict[str, Any]


Callback = Callable[[Event], object]


class Events:
    """Sends each event once, whether its run trains, resumes, or was finished before."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self.callbacks = callbacks
        self._rows: dict[str, list[tuple[str, str, int, dict[str, Any]]]] = defaultdict(list)
        self._parts: dict[tuple[str, str, int], tuple[str, Mapping[str, str]]] = {}
        self._sent: dict[str, float] = {}  # by run, its last epoch
        self._trials: Counter[tuple[str, str]] = Counter()

    def trial(
        self, setting: str, arm: str, seed: int, scores: Any, values: Mapping[str, Any]
    ) -> None:
        self._trials[setting, arm] += 1
        self._send(
            Event("trial", setting, arm, seed, self._trials[setting, arm], scores, _plain(values))
        )

    def expect(self, setting: str, job: Any, values: Mapping[str, Any]) -> None:
        """Arms that came to the same thing share a run, and each gets its events."""
        self._rows[job.id].append((setting, job.label, job.run.seed, _plain(values)))
        self._parts[setting, job.label, job.run.seed] = job.metric.key, job.tests

    def epoch(self, run: str, row: Mapping[str, float]) -> None:
        if run in self._rows and row["epoch"] > self._sent.get(run, 0):
            self._sent[run] = row["epoch"]
            scores = {name: value for name, value in row.items() if name != "epoch"}
            for setting, arm, seed, values in self._rows[run]:
                self._send(Event("epoch", setting, arm, seed, int(row["epoch"]), scores, values))

    def end(self, record: Record | None) -> None:
        if record is None:
            return
        for row in zip(*record.history.values(), strict=True):
            self.epoch(record.id, dict(zip(record.history, row, strict=True)))
        for setting, arm, seed, values in self._rows.pop(record.id, ()):
            metric, tests = self._parts[setting, arm, seed]
            shown = record.shown(metric, {n: key for n, key in tests.items() if "/" not in n})
            parts = {n: own for n, own in (shown.scores if shown else {}).items() if n != "crossed"}
            scores = {f"{n}_{m}": v for n, own in parts.items() for m, v in own.values.items()}
            self._send(Event("end", setting, arm, seed, record.epochs_trained, scores, values))

    def _send(self, event: Event) -> None:
        for callback in self.callbacks:
            callback(event)


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        path.removeprefix("optimizer."): own if isinstance(own, Real | str) else as_python(own)
        for path, own in values.items()
    }


class TensorBoard:
    """A callback that writes a folder of event files for each run, and one for an arm's trials."""

    def __init__(self, path: places.Place) -> None:
        if importlib.util.find_spec("tensorboardX") is None:
            raise InputError(
                "--tensorboard needs tensorboardX. In the regulax checkout, run: "
                "pip install '.[tensorboard]'"
            )
        self._path, self._writers = path, dict[Path, Any]()
        # An object cannot grow, so for a bucket the files are written here, and sent now and then.
        self._scratch = None if isinstance(path, Path) else tempfile.TemporaryDirectory()
        self._local = Path(self._scratch.name if self._scratch else str(path))
        self._sent: dict[Path, float] = {}

    def __call__(self, event: Event) -> None:
        from tensorboardX.event_file_writer import EventsWriter  # it writes at once, in this thread
        from tensorboardX.proto.event_pb2 import Event as Entry
        from tensorboardX.proto.summary_pb2 import Summary

        last = "trials" if event.kind == "trial" else f"seed {event.seed}"
        name = "/".join(map(_folder_name, (event.setting, event.arm, last)))
        folder = self._local / name
        if folder not in self._writers:  # an earlier command's curve would be drawn over
            places.each(places.unlink, (self._path / name).glob("events.out.tfevents.*"))
            folder.mkdir(parents=True, exist_ok=True)
            self._writers[folder] = EventsWriter(str(folder.resolve() / "events"))
        prefix = {"epoch": "", "end": "final/", "trial": "trial/"}[event.kind]
        numbers = {prefix + name: score for name, score in event.scores.items()}
        if event.kind != "epoch":
            numbers |= {f"values/{n}": v for n, v in event.values.items() if not isinstance(v, str)}
        summary = Summary(value=[Summary.Value(tag=n, simple_value=v) for n, v in numbers.items()])
        writer = self._writers[folder]
        writer.write_event(Entry(wall_time=time.time(), step=event.step, summary=summary))
        writer.flush()
        if event.kind == "end":
            self._writers.pop(folder).close()
        is_due = event.kind != "epoch" or time.time() - self._sent.get(folder, 0) > _SENDING_SECONDS
        if self._scratch and is_due:
            self._sent[folder] = time.time()
            places.copy_all(folder, self._path / name)


def _folder_name(name: str) -> str:
    """Different names give different ones, and none leads elsewhere."""
    text = quote(name, safe=" +=,", errors="backslashreplace").replace("..", "%2E.")
    return f"{text[:80]}-{zlib.crc32(text.encode()):08x}" if len(text) > 90 or text == "." else text
