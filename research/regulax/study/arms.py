"""A row of the table."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import flax.linen as nn

from regulax.config.base import changed
from regulax.config.forms import as_python
from regulax.data import Data
from regulax.errors import InputError
from regulax.models.adapters import as_linen
from regulax.regularizers.base import Regularizer
from regulax.study.training import Training


@dataclass(frozen=True)
class Arm:
    """Regularizers and, optionally, another model, training or data than the study's.

    Each of those three is a replacement, or a mapping of fields to change in the study's own, as in
    `training={"order": "fixed"}`. `levels` places the arm in a factorial design or a sweep.
    """

    regularizers: tuple[Regularizer, ...] = ()
    _: dataclasses.KW_ONLY
    model: nn.Module | Mapping[str, Any] | None = None
    training: Training | Mapping[str, Any] | None = None
    data: Data | Mapping[str, Any] | None = None
    levels: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        given: Any = self.regularizers
        several = isinstance(given, Iterable) and not isinstance(given, str)
        regularizers = tuple(given) if several else (given,)
        for item in regularizers:
            if not isinstance(item, Regularizer):
                hint = f": write {item.__name__}()" if isinstance(item, type) else ""
                raise InputError(f"An arm holds regularizer objects, not {as_python(item)}{hint}.")
        object.__setattr__(self, "regularizers", regularizers)
        object.__setattr__(self, "model", as_linen(self.model))
        for name, kind in (("model", nn.Module), ("training", Training), ("data", Data)):
            if not isinstance(getattr(self, name), kind | Mapping | None):
                raise InputError(f"An arm's {name} must be a {kind.__name__}, or fields to change.")

    @property
    def is_plain(self) -> bool:
        """Whether it keeps the study's model, training and data."""
        return not (self.model or self.training or self.data)

    def __add__(self, other: "Arm") -> "Arm":
        """Both arms' regularizers and changes."""
        return Arm(
            self.regularizers + other.regularizers,
            model=changed(self.model, other.model),
            training=changed(self.training, other.training),
            data=changed(self.data, other.data),
        )


ArmLike = Arm | Regularizer | Iterable[Regularizer] | None


def as_arm(arm: ArmLike) -> Arm:
    given: Any = () if arm is None else arm
    return given if isinstance(given, Arm) else Arm(given)
