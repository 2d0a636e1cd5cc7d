"""Early stopping."""

import math
from typing import Literal

from regulax.errors import InputError
from regulax.regularizers.arguments import Decision, History, Task
from regulax.regularizers.base import Regularizer
from regulax.study.ranges import Choice
from regulax.study.values import hyper


class EarlyStopping(Regularizer):
    """Stop when a metric has not improved for `patience` epochs, and report the best weights.

    A tie or a NaN is no improvement. With a `baseline`, only improvements that also beat it reset
    the patience. `monitor="objective"` is what Keras calls the training loss.

    Formula: improved = value < best - min_delta, or value > best + min_delta for accuracies
    Paper: Prechelt 1998, Early stopping, but when?
    """

    monitor: Literal[
        "validation_loss",
        "validation_accuracy",
        "validation_balanced_accuracy",
        "train_loss",
        "train_accuracy",
        "objective",
    ] = "validation_loss"
    patience: int = hyper(10, at_least=0, search=Choice(5, 10, 20))
    min_delta: float = hyper(0.0, at_least=0)
    mode: Literal["auto", "min", "max"] = "auto"
    baseline: float | None = None
    restore_best_weights: bool = True

    def check(self, task: Task) -> None:
        super().check(task)
        if self.monitor not in task.metrics:
            held_out = self.monitor.startswith("validation")
            cause = "validation=0 or refit=True" if held_out else "train_sample=0"
            raise InputError(f"EarlyStopping watches {self.monitor}, which {cause} leaves out.")

    def stopping(self, history: History) -> Decision:
        rising = self.mode == "max" or (self.mode == "auto" and self.monitor.endswith("accuracy"))
        sign = -1 if rising else 1
        bar = math.inf if self.baseline is None else sign * self.baseline
        best, reset, improved = math.inf, 0.0, False
        for epoch, value in zip(history["epoch"], history[self.monitor], strict=True):
            improved = sign * value < best - self.min_delta
            if improved:
                best = sign * value
                reset = epoch if best < bar - self.min_delta else reset
        first = len(history["epoch"]) == 1
        stop = not (improved or first) and history["epoch"][-1] - reset >= self.patience
        return Decision(stop, keep=improved or first or not self.restore_best_weights)
