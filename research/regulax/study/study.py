"""Everything behind one table."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import flax.linen as nn

from regulax.data import Data
from regulax.errors import InputError, unknown
from regulax.models.adapters import as_linen
from regulax.store.manifest import RECIPE
from regulax.study.arms import Arm, ArmLike, as_arm, changed
from regulax.study.training import Measure, Training

MAX_RUNS = 20_000
FIRST_TRIAL_SEED = 1_000_000_000
_TRAINING = Training()


@dataclass(frozen=True)
class Setting:
    """One data set with one model: a column group of the table."""

    name: str
    data: Data
    model: nn.Module


@dataclass(frozen=True, kw_only=True)
class Study:
    """Data, a model, its training, arms and seeds.

    `data` and `model` may be mappings from names, which gives a setting for each pair. `seeds` is a
    count or the seeds themselves; data with folds takes one seed for each fold. An arm with ranges
    gets `trials` candidates, each trained with `trial_seeds` seeds and judged by `metric` on
    validation data. `search` says whether each seed has a search of its own, or all choose from a
    shared one, which is the default only where it is known to be as safe.
    `refit` trains the reported runs on the validation data too. `recipe` adds the best
    combination of the arms' methods as an arm.
    """

    data: Data | Mapping[str, Data]
    model: nn.Module | Mapping[str, nn.Module]
    arms: Mapping[str, ArmLike]
    training: Training = _TRAINING
    seeds: int | Sequence[int] = 5
    trials: int = 8
    trial_seeds: int = 1
    search: Literal["each", "shared"] | None = None
    metric: Literal["accuracy", "balanced_accuracy"] | None = None
    refit: bool = False
    recipe: bool = False
    measures: Mapping[str, Measure | Callable[[Any], Any]] = dataclasses.field(default_factory=dict)
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.training, Training):
            raise InputError("A study's training must be an rx.Training.")
        if not isinstance(self.arms, Mapping) or not self.arms:
            raise InputError("A study's arms must map names to regularizers, as rx.add_one does.")
        if not all(isinstance(name, str) and name.strip() for name in self.arms):
            raise InputError("Every arm needs a name that is text.")
        if self.recipe and RECIPE in self.arms:
            raise InputError(f"With recipe=True, no arm of the study may be named {RECIPE!r}.")
        if self.metric not in (None, "accuracy", "balanced_accuracy"):
            raise unknown("metric", self.metric, ("accuracy", "balanced_accuracy"))
        if self.search not in (None, "each", "shared"):
            raise unknown("search", self.search, ("each", "shared"))
        if self.search == "shared" and any(setting.data.folds for setting in self.settings):
            raise InputError(
                "A shared search would choose values on the examples that folds test. "
                "Use search='each', or folds=0."
            )
        _check_count("trials", self.trials, 0)
        _check_count("trial_seeds", self.trial_seeds, 1)
        # Built once here so that a mistake shows on the line that made it.
        _ = self.rows, self.settings, self.seed_list, self.measure_map

    @property
    def rows(self) -> dict[str, Arm]:
        return {name: as_arm(arm) for name, arm in self.arms.items()}

    @property
    def seed_list(self) -> list[int]:
        if not isinstance(self.seeds, Iterable):
            _check_count("seeds", self.seeds, 1)
            return list(range(self.seeds))
        _check_count("The number of seeds", len(self.seeds), 1)
        valid = all(isinstance(s, Integral) and 0 <= int(s) < FIRST_TRIAL_SEED for s in self.seeds)
        if not valid or len(set(self.seeds)) < len(self.seeds):
            raise InputError(f"Seeds must be different integers from 0 to {FIRST_TRIAL_SEED - 1}.")
        return [int(seed) for seed in self.seeds]

    def places(self, setting: Setting) -> list[tuple[int, int | None]]:
        """The seed and the fold of each replicate. After the folds comes one with all the data."""
        seeds, folds = self.seed_list, setting.data.folds
        if not folds:
            return [(seed, 0) for seed in seeds]
        spare = (seed for seed in itertools.count() if seed not in seeds)
        return list(zip(itertools.chain(seeds, spare), [*range(folds), None], strict=False))

    @property
    def measure_map(self) -> dict[str, Measure]:
        if not all(isinstance(m, Measure) or callable(m) for m in self.measures.values()):
            raise InputError("A measure must be a function of the trained model, or an rx.Measure.")
        return {n: m if isinstance(m, Measure) else Measure(m) for n, m in self.measures.items()}

    @property
    def settings(self) -> list[Setting]:
        data, models = _named("data", self.data, Data), _named("model", self.model, nn.Module)
        return [
            Setting("/".join(filter(None, (first, second))) or source.name, source, model)
            for first, source in data.items()
            for second, model in models.items()
        ]

    @property
    def title(self) -> str:
        return self.name or self.settings[0].data.name

    def only(self, names: Sequence[str]) -> "Study":
        """The study with those arms, and its reference."""
        for name in names:
            if name not in self.arms and not (self.recipe and name == RECIPE):
                raise unknown("arm", name, self.arms)
        kept = {next(iter(self.arms)), *names}
        arms = {name: arm for name, arm in self.arms.items() if name in kept}
        return dataclasses.replace(self, arms=arms, recipe=self.recipe and RECIPE in kept)

    def with_epochs(self, epochs: int) -> "Study":
        """The study with that many epochs in every arm, also in those with their own training."""
        change = {"epochs": epochs}
        arms = {
            name: dataclasses.replace(arm, training=changed(arm.training, change))
            if arm.training
            else arm
            for name, arm in self.rows.items()
        }
        return dataclasses.replace(self, training=changed(self.training, change), arms=arms)


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}.")
    if int(value) > MAX_RUNS:
        raise InputError(f"{name} is {value:,}, but a study is limited to {MAX_RUNS:,} runs.")


def _named(what: str, given: Any, kind: type) -> dict[str, Any]:
    named = {str(k): v for k, v in given.items()} if isinstance(given, Mapping) else {"": given}
    if kind is Data:
        named = {k: Data(v) if isinstance(v, str | Path) else v for k, v in named.items()}
    else:
        named = {k: as_linen(v) for k, v in named.items()}
    if not named or not all(isinstance(value, kind) for value in named.values()):
        raise InputError(
            f"A study's {what} must be a {kind.__name__} instance, or map names to some."
        )
    return named
