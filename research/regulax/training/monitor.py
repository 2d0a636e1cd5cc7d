"""Watching one run: its history, when it ends, and which weights it reports."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from regulax.regularizers.arguments import Decision, History, Weights
from regulax.training.run import METRICS, Run
from regulax.training.scores import by_class, summary
from regulax.training.state import Log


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
        order = by_class(run.validation)
        self._halves = (order[::2], order[1::2]) if run.stoppers and len(order) > 1 else ()
        self.notes: dict[str, Any] = {
            "history": {name: [] for name in run.columns},
            "measures": {},
            "sums": [0.0] * 5,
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
        examples, objective, penalty, norm = np.array(log, np.float64)
        parts = (examples, examples * objective, examples * penalty, np.ones_like(norm), norm)
        sums = zip(self.notes["sums"], parts, strict=True)
        self.notes["sums"] = [total + float(part.sum()) for total, part in sums]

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
        for name, values in logits.items():
            found = summary(values, self.watched[name].labels)
            row |= {f"{name}_{metric}": value for metric, value in found.items()}
        for name, value in row.items():
            self.history[name].append(value)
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

    def _decide(self, history: History) -> Decision:
        decisions = [method.stopping(history) for method in self.run.stoppers]  # type: ignore[attr-defined]
        return Decision(any(stop for stop, _ in decisions), all(keep for _, keep in decisions))

    def _cross(self, logits: np.ndarray) -> None:
        if self.crossed is None:
            self.crossed = logits.copy()
        halves = zip(self.notes["halves"], self._halves, self._halves[::-1], strict=True)
        for half, own, other in halves:
            if half["stopped"]:
                continue
            for metric, value in summary(logits[own], self.run.validation.labels[own]).items():
                half[metric].append(value)
            decision = self._decide(self.history | {f"validation_{m}": half[m] for m in METRICS})
            half["stopped"] = bool(decision.stop)
            half["chose"] = half.get("chose") or bool(decision.keep)
            if decision.keep or not half["chose"]:
                self.crossed[other] = logits[other]


def listed(array: np.ndarray) -> Any:
    """A measure as nested lists, with the 6 digits that are worth storing."""
    return np.vectorize(lambda v: float(f"{v:.6g}"), otypes=[float])(array).tolist()
