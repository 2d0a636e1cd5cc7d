"""How a model is trained and watched."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from regulax.config.base import Config, hyper
from regulax.config.forms import as_python, fields_of
from regulax.study.optimizers import Adam, Optimizer

_ADAM = Adam()


class Training(Config):
    """The optimizer, the length of training and the order of its batches."""

    optimizer: Optimizer = _ADAM
    epochs: int = hyper(30, at_least=1, at_most=100_000)
    batch_size: int = hyper(32, at_least=1)
    order: Literal["reshuffled", "fixed", "sorted"] = "reshuffled"
    evaluate_every: int = hyper(1, at_least=1)
    train_sample: int = hyper(256, at_least=0)
    standardize: Literal["dataset", "example", "none"] = "dataset"
    precision: Literal["float32", "bfloat16"] = "float32"

    def in_words(self) -> str:
        optimizer = self.optimizer
        others = [
            f"{field.name}={as_python(getattr(optimizer, field.name))}, "
            for field in fields_of(optimizer).values()
            if field.name not in ("learning_rate", "schedule")
            and getattr(optimizer, field.name) != field.default
        ]
        return (
            f"{type(optimizer).__name__} with {''.join(others)}a learning rate of "
            f"{optimizer.learning_rate:g} ({optimizer.schedule.in_words()}), for {self.epochs} "
            f"epochs in batches of {self.batch_size}"
        )


@dataclass(frozen=True)
class Measure:
    """A pure function from a `Trained` model to an array, or a dict of arrays, to be recorded.

    It is taken from the reported weights or, with `every_epoch`, at each row of the history.
    """

    function: Callable[[Any], Any]
    every_epoch: bool = False
