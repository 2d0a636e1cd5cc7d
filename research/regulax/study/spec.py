"""An arm within a setting: all that its runs need, apart from a seed."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import flax.linen as nn

from regulax.config.forms import as_python
from regulax.config.ranges import Slot, fixed, slots_in
from regulax.data import Data
from regulax.errors import InputError
from regulax.regularizers.base import Regularizer, in_order
from regulax.regularizers.normalization import with_default
from regulax.study.arms import Arm, changed
from regulax.study.optimizers import Optimizer
from regulax.study.study import Setting
from regulax.study.training import Training


@dataclass(frozen=True)
class Spec:
    data: Data
    model: nn.Module
    training: Training
    regularizers: tuple[Regularizer, ...]

    @classmethod
    def of(cls, setting: Setting, training: Training, arm: Arm) -> Self:
        return cls(
            changed(setting.data, arm.data),
            changed(setting.model, arm.model),
            changed(training, arm.training),
            tuple(in_order(arm.regularizers).values()),
        )

    @property
    def methods(self) -> tuple[Regularizer, ...]:
        return with_default(self.model, self.regularizers)

    @functools.cached_property
    def slots(self) -> dict[str, Slot]:
        """Its ranges, with the optimizer's first."""
        return slots_in(self.parts)

    @functools.cached_property
    def strengths(self) -> list[str]:
        """The paths of the ranges that belong to its methods."""
        return list(slots_in(in_order(self.regularizers)))

    def fixed(self, chosen: Mapping[str, Any]) -> Self:
        """`chosen` may also name a field that holds no range, as after a method's ranges change."""
        parts = fixed(self.parts, chosen)
        for path in chosen.keys() - self.slots.keys():
            part, *fields = path.split(".")
            if part not in parts:
                raise InputError(f"There is no {part} to give {path} = {chosen[path]}.")
            change = functools.reduce(lambda inner, name: {name: inner}, fields[::-1], chosen[path])
            parts[part] = changed(parts[part], change)
        training = dataclasses.replace(parts.pop("training"), optimizer=parts.pop("optimizer"))
        return type(self)(self.data, parts.pop("model"), training, tuple(parts.values()))

    def described(self) -> dict[str, Any]:
        texts = {name: as_python(getattr(self, name)) for name in ("data", "model", "training")}
        return {**texts, "regularizers": [as_python(method) for method in self.methods]}

    @property
    def parts(self) -> dict[str, Any]:
        return {
            "optimizer": self.training.optimizer,
            "training": dataclasses.replace(self.training, optimizer=Optimizer()),
            "model": self.model,
            **in_order(self.regularizers),
        }
