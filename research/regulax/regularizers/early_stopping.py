"""Early stopping."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

from regulax.config.base import hyper
from regulax.config.ranges import Choice
from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.regularizers.base import Decision, History, Regularizer, Task
from regulax.wording import counted


class EarlyStopping(Regularizer):
    """Stop when a metric has not improved for `patience` epochs, and report the best weights.

    A tie or a NaN is no improvement. Patience starts to run when the learning rate's warm-up ends.

    Formula: improved = value < best - min_delta, or value > best + min_delta for accuracies
    Paper: Prechelt 1998, Early stopping, but when?

    Attributes:
        monitor: A column of the history. `"objective"` is what Keras calls the training loss.
            `"validation_metric"` is the study's metric, and is what `tuned()` watches.
        patience: Epochs without an improvement, after which training stops.
        min_delta: The least change that counts as an improvement.
        mode: Whether the value should fall or rise. `"auto"` takes the metric's own direction.
        baseline: If given, only improvements that also beat this value reset the patience.
        restore_best_weights: Whether to report the best weights, and not the last.
    """

    monitor: Literal[
        "validation_loss",
        "validation_metric",
        "validation_accuracy",
        "validation_balanced_accuracy",
        "train_loss",
        "train_accuracy",
        "objective",
    ] = "validation_loss"
    patience: int = hyper(10, at_least=0, search=Choice(20, 10, 5))
    min_delta: float = hyper(0.0, at_least=0)
    mode: Literal["auto", "min", "max"] = "auto"
    baseline: float | None = None
    restore_best_weights: bool = True

    @classmethod
    def tuned(cls, **fields: Any) -> Self:
        """A tuned arm is judged by the study's metric, so it watches that."""
        return super().tuned(**{"monitor": "validation_metric", **fields})

    def check(self, task: Task) -> None:
        super().check(task)
        if "accuracy" in self.monitor and not task.classes:
            raise InputError(f"EarlyStopping watches {self.monitor}, and this is a regression.")
        if self.monitor.replace("metric", "loss") not in task.metrics:
            held_out = self.monitor.startswith("validation")
            cause = "validation=0 or refit=True" if held_out else "train_sample=0"
            raise InputError(f"EarlyStopping watches {self.monitor}, which {cause} leaves out.")

    def stopping(
        self,
        history: History,
        warmup: int = 0,
        metric: str = "accuracy",
        higher_is_better: bool = True,
        memory: dict[str, Any] | None = None,
    ) -> Decision:
        column = self.monitor.replace("metric", metric)
        rising = higher_is_better if "metric" in self.monitor else "accuracy" in self.monitor
        sign = -1 if self.mode == "max" or (self.mode == "auto" and rising) else 1
        bar = math.inf if self.baseline is None else sign * self.baseline
        memory = {} if memory is None else memory
        seen, best, reset, improved = memory.get("state", (0, math.inf, 0.0, False))
        epochs = history["epoch"]
        for epoch, value in zip(epochs[seen:], history[column][seen:], strict=True):
            improved = sign * value < best - self.min_delta
            if improved:
                best = sign * value
                reset = epoch if best < bar - self.min_delta else reset
        memory["state"] = len(epochs), best, reset, improved
        first = len(epochs) == 1
        waited = epochs[-1] - max(reset, warmup)
        stop = not (improved or first) and waited >= self.patience and epochs[-1] > warmup
        return Decision(stop, keep=improved or first or not self.restore_best_weights)

    def in_words(self, sites: Sequence[Site]) -> str:
        if self.min_delta or self.baseline is not None or self.mode != "auto":
            return repr(self)
        watched = self.monitor.replace("_", " ").replace("metric", "score")
        kept = "best" if self.restore_best_weights else "last"
        patience = counted(self.patience, "epoch")
        return (
            f"Early stopping on the {watched}, with a patience of {patience} "
            f"after any warm-up, keeping the {kept} weights"
        )
