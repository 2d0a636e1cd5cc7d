"""Watching a run: its history, when it ends, and which weights it reports."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import numpy as np

from regulax.regularizers.base import Weights
from regulax.training.metrics import values_of
from regulax.training.run import Run
from regulax.training.step import Log
from regulax.training.stopping import History, Rulings, decider
from regulax.training.tasks import Outcomes


@dataclass
class Totals:
    """Sums over some steps."""

    examples: float = 0.0
    objective: float = 0.0  # these two weigh each step by its examples
    penalty: float = 0.0
    steps: float = 0.0
    gradient_norm: float = 0.0
    scalars: dict[str, float] = field(default_factory=dict)

    def add(self, other: "Totals") -> None:
        self.examples += other.examples
        self.objective += other.objective
        self.penalty += other.penalty
        self.steps += other.steps
        self.gradient_norm += other.gradient_norm
        for name, total in other.scalars.items():
            self.scalars[name] = self.scalars.get(name, 0.0) + total

    def row(self) -> dict[str, float]:
        row = {"objective": self.objective / self.examples, "penalty": self.penalty / self.examples}
        by_step = {"gradient_norm": self.gradient_norm, **self.scalars}
        return row | {name: total / self.steps for name, total in by_step.items()}


def totals_of(log: Log, bounds: list[int]) -> list[list[Totals]]:
    """For each run of a pack's log, and each stretch of steps between the bounds."""
    examples, objective, penalty, *others = np.array(jax.tree.leaves(log), float)[..., : bounds[-1]]
    columns = examples, examples * objective, examples * penalty, np.ones_like(examples), *others
    with np.errstate(invalid="ignore"):  # of a run that has diverged
        sums = np.add.reduceat(np.stack(columns, -1), bounds[:-1], 1).tolist()
    names = sorted(log.scalars)
    return [[Totals(*s[:5], dict(zip(names, s[5:], strict=True))) for s in own] for own in sums]  # type: ignore[call-arg]


@dataclass
class Notes:
    """All that a monitor has written down about its run, as a checkpoint stores it."""

    history: History
    rulings: Rulings | None  # if the run has stopping rules
    totals: Totals = field(default_factory=Totals)  # since the history's last row
    measures: dict[str, list[Any]] = field(default_factory=dict)
    chosen_epoch: int = 0
    seconds: float = 0.0  # in steps, without compiling them
    ended: Literal["ok", "diverged"] | None = None


class Monitor:
    """Keeps a run's history, and decides when it ends and which weights it reports.

    The best of many validation scores flatters a run. So a stopping rule is also applied to each
    half of the validation data. A checkpoint needs only `notes`, `kept` and `crossed`.
    """

    def __init__(self, run: Run, warmup: int | None = None) -> None:
        self.run, self.watched = run, run.watched()
        self.kept: Weights | None = None  # of the chosen epoch, once they are fetched
        self.crossed: Outcomes | None = None  # of each half, at the epoch that the other chose
        self.notes = Notes({name: [] for name in run.columns}, None)
        self._halves = run.halves if run.stoppers else ()
        if run.stoppers:
            warmup = run.warmup() if warmup is None else warmup
            self._deciders = [decider(run.stoppers, run.metric, warmup) for _ in (0, *self._halves)]
            halves: list[History] = [{} for _ in self._halves]
            self.notes.rulings = Rulings(warmup, halves, [[] for _ in self._deciders])

    def observe(
        self,
        stretches: list[tuple[Totals, int]],
        outcomes: dict[str, Outcomes],
        measures: dict[str, np.ndarray],
        step_seconds: float = 0.0,
    ) -> int | None:
        """Go through stretches of steps, each with the epoch of the row that it ends in, or 0.

        The outcomes and measures have a leading axis for those rows. Returns the row whose weights
        are now the chosen ones, if it is among them. What comes after the run's end is ignored.
        """
        notes, chosen, row = self.notes, None, 0
        if notes.ended:
            return None
        outcomes = self._decided(outcomes)
        columns = {n: c for part in outcomes for n, c in self._columns(outcomes, part).items()}
        held_out = "validation" in outcomes
        halves = [self._columns(outcomes, "validation", own) for own in self._halves if held_out]
        for totals, epoch in stretches:
            notes.totals.add(totals)
            notes.seconds += totals.steps * step_seconds
            if not epoch:
                continue
            entries = notes.totals.row() | {"epoch": epoch}
            _append(notes.history, entries | {name: own[row] for name, own in columns.items()})
            _append(notes.measures, {name: as_lists(own[row]) for name, own in measures.items()})
            notes.totals = Totals()
            if not math.isfinite(entries["objective"]):
                notes.ended = "diverged"
                break

            stop = keep = False
            if notes.rulings:
                stop, keep = self._deciders[0](notes.history)
                notes.rulings.decisions[0].append((stop, keep))
                if halves:
                    self._cross(notes.rulings, outcomes["validation"], halves, row)
            if stop or epoch == self.run.epochs:
                notes.ended = "ok"
            if keep or (notes.ended and not notes.chosen_epoch):
                chosen, notes.chosen_epoch = row, epoch
            if notes.ended:
                break
            row += 1
        return chosen

    def _decided(self, outcomes: dict[str, Outcomes]) -> dict[str, Outcomes]:
        if not (self.run.leans and outcomes):
            return outcomes
        leaves, layout = jax.tree.flatten(outcomes)
        rows = (jax.tree.unflatten(layout, row) for row in zip(*leaves, strict=True))
        decided = (self.run.decided(row, self.watched) for row in rows)
        return jax.tree.map(lambda *each: np.stack(each), *decided)

    def _columns(
        self, outcomes: dict[str, Outcomes], part: str, some: Any = slice(None)
    ) -> History:
        labels, results = self.watched[part].labels[some], outcomes[part].results
        return {
            f"{part}_{metric.name}": values_of(metric, results[metric.name][:, some], labels)
            for metric in self.run.tracked
        }

    def _cross(self, rulings: Rulings, outcomes: Outcomes, halves: list[History], row: int) -> None:
        self.crossed = self.crossed or jax.tree.map(lambda leaf: leaf[row].copy(), outcomes)
        for side, columns in enumerate(rulings.halves):
            decisions, other = rulings.decisions[1 + side], self._halves[1 - side]
            if decisions and decisions[-1][0]:
                continue
            _append(columns, {name: own[row] for name, own in halves[side].items()})
            decisions.append(self._deciders[1 + side](self.notes.history | columns))
            if decisions[-1][1] or not any(keep for _, keep in decisions):
                for old, new in zip(*map(jax.tree.leaves, (self.crossed, outcomes)), strict=True):
                    old[other] = new[row][other]


def monitors_of(runs: list[Run]) -> list[Monitor]:
    """For a pack. Finding a warm-up asks the device, so runs with one schedule share the answer."""
    warmups: dict[Any, int] = {}

    def monitor(run: Run) -> Monitor:
        if not run.stoppers:
            return Monitor(run)
        key = tuple(leaf.tobytes() for leaf in jax.tree.leaves(run.schedule))
        return Monitor(
            run, warmups[key] if key in warmups else warmups.setdefault(key, run.warmup())
        )

    return [*map(monitor, runs)]


def _append(columns: dict[str, list[Any]], row: dict[str, Any]) -> None:
    for name, value in row.items():
        columns.setdefault(name, []).append(value)


def as_lists(measure: np.ndarray) -> Any:
    """A measure as nested lists, with the 6 digits that are worth storing."""
    return np.vectorize(lambda v: float(f"{v:.6g}"), otypes=[float])(measure).tolist()
