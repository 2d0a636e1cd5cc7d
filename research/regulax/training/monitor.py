"""Watching one run: its history, when it ends, and which weights it reports."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from regulax.regularizers.base import Decision, History, Weights
from regulax.training.run import METRICS, Run
from regulax.training.scores import by_class, summary
from regulax.training.state import Log


class Stopping:
    """A run's stopping rules, applied to one history as it grows."""

    def __init__(self, rules: Sequence[Any], warmup: int = 0, metric: str = "accuracy") -> None:
        self._hooks = []
        for rule in rules:
            # A memory only saves work, so a resumed run can start with an empty one.
            extras = {"warmup": warmup, "metric": metric, "memory": {}}
            wanted = {name: extras[name] for name in rule.extras("stopping")}
            self._hooks.append(functools.partial(rule.stopping, **wanted))

    def __call__(self, history: History) -> Decision:
        decisions = [hook(history) for hook in self._hooks]
        return Decision(any(stop for stop, _ in decisions), all(keep for _, keep in decisions))


class Monitor:
    """All that it knows is in `notes` (JSON) and `kept` and `crossed` (arrays), for checkpoints.

    The best of many validation scores flatters a run. So a stopping rule is also applied to each
    half of the validation data, and `crossed` holds the other half's logits at that choice.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.watched = run.watched()
        self.kept: Weights | None = None
        self.crossed: np.ndarray | None = None
        self._halves = _halves(run) if run.stoppers else ()
        facts = (run.stoppers, _warmup(run) if run.stoppers else 0, run.metric)
        self._decide, *self._decide_halves = (Stopping(*facts) for _ in (run, *self._halves))
        self.notes: dict[str, Any] = {
            "history": {name: [] for name in run.columns},
            "measures": {},
            "sums": [0.0] * 5,
            "scalars": {},
            "halves": [{"stopped": False, **{m: [] for m in METRICS}} for _ in self._halves],
            "chosen_epoch": 0,
            "ended": None,
        }

    @property
    def history(self) -> History:
        return self.notes["history"]

    @property
    def ended(self) -> str | None:
        """None while it trains, then "ok" or "diverged"."""
        return self.notes["ended"]

    def add(self, log: Log) -> None:
        """Count some steps. Losses are averaged over examples, the gradient norm over steps."""
        examples, objective, penalty, norm = np.array(log[:4], np.float64)
        parts = (examples, examples * objective, examples * penalty, np.ones_like(norm), norm)
        sums = zip(self.notes["sums"], parts, strict=True)
        self.notes["sums"] = [total + float(part.sum()) for total, part in sums]
        totals = self.notes["scalars"]
        for name, values in log.scalars.items():
            totals[name] = totals.get(name, 0.0) + float(values.sum(dtype=np.float64))

    def observe(
        self,
        epoch: int,
        logits: dict[str, np.ndarray],
        measures: dict[str, np.ndarray],
        weights: Callable[[], Weights],
    ) -> None:
        """Add a row to the history, and decide."""
        examples, objective, penalty, steps, norm = self.notes["sums"]
        self.notes["sums"] = [0.0] * 5
        row = {"epoch": epoch, "objective": objective / examples, "penalty": penalty / examples}
        row["gradient_norm"] = norm / steps
        row |= {name: total / steps for name, total in self.notes["scalars"].items()}
        self.notes["scalars"] = {}
        for name, values in logits.items():
            found = summary(values, self.watched[name].labels)
            row |= {f"{name}_{metric}": value for metric, value in found.items()}
        for name, value in row.items():
            self.history.setdefault(name, []).append(value)
        for name, array in measures.items():
            self.notes["measures"].setdefault(name, []).append(listed(array))
        if not math.isfinite(objective):
            self.notes["ended"] = "diverged"
            return

        last = epoch == self.run.epochs
        decision = self._decide(self.history) if self.run.stoppers else Decision(False, False)
        if decision.stop or last:
            self.notes["ended"] = "ok"
        if decision.keep or (self.ended and self.kept is None):
            self.kept, self.notes["chosen_epoch"] = weights(), epoch
        if self._halves:
            self._cross(logits["validation"])

    def _cross(self, logits: np.ndarray) -> None:
        if self.crossed is None:
            self.crossed = logits.copy()
        sides = (self._halves, self._halves[::-1], self._decide_halves)
        for half, own, other, decide in zip(self.notes["halves"], *sides, strict=True):
            if half["stopped"]:
                continue
            for metric, value in summary(logits[own], self.run.validation.labels[own]).items():
                half[metric].append(value)
            decision = decide(self.history | {f"validation_{m}": half[m] for m in METRICS})
            half["stopped"] = bool(decision.stop)
            half["chose"] = half.get("chose") or bool(decision.keep)
            if decision.keep or not half["chose"]:
                self.crossed[other] = logits[other]


def _halves(run: Run) -> tuple[np.ndarray, ...]:
    """Groups are dealt in turn, class by class: one half of a group would speak for the other."""
    order = by_class(run.validation)
    _, firsts, group = np.unique(run.validation_groups[order], True, True)
    second = (firsts.argsort().argsort() % 2 == 1)[group]
    return (order[~second], order[second]) if second.any() else ()


def _warmup(run: Run) -> int:
    """The epochs that have begun by the time that the learning rate stops rising."""
    schedule, steps = run.blueprint.unpack(run.values)[0].schedule, run.steps_per_epoch

    def factor(epoch: int) -> float:
        return float(schedule.factor(*map(jnp.asarray, (epoch * steps, epoch, steps * run.epochs))))

    return next((e for e in range(run.epochs) if factor(e + 1) <= factor(e)), run.epochs)


def listed(array: np.ndarray) -> Any:
    """A measure as nested lists, with the 6 digits that are worth storing."""
    return np.vectorize(lambda v: float(f"{v:.6g}"), otypes=[float])(array).tolist()
