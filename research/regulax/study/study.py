"""A study, and what it comes to for one setting and arm."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

import flax.linen as nn

from regulax.config.base import changed
from regulax.config.forms import Form, to_form
from regulax.config.layout import COSTS, RANK, Layout
from regulax.config.ranges import Slot, fixed, slots_in
from regulax.data import Data
from regulax.errors import InputError, unknown
from regulax.models.adapters import as_linen
from regulax.regularizers.base import Regularizer, in_order
from regulax.regularizers.normalization import with_default
from regulax.study.arms import Arm, ArmLike, Model, as_arm
from regulax.training.evaluation import Measure
from regulax.training.metrics import NAMED, Metric
from regulax.training.optimization import Optimizer, Training

RECIPE = "recipe"  # the arm that combines the others
CORRUPTED = "corrupted"  # the test set of corruptions
_RESERVED = (CORRUPTED, "train", "validation", "crossed", "test", "with_copies", *COSTS, RANK)
MAX_RUNS = 20_000
FIRST_TRIAL_SEED = 1_000_000_000
_TRAINING = Training()
Source = Data | str | Path


@dataclass(frozen=True)
class Setting:
    """One data set with one model: a column group of the table."""

    name: str
    data: Data
    model: nn.Module
    data_name: str = ""  # among the study's


@dataclass(frozen=True)
class Spec:
    """An arm within a setting: all that its runs need, apart from a seed."""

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

    def as_forms(self) -> dict[str, Form]:
        forms = {name: to_form(getattr(self, name)) for name in ("data", "model", "training")}
        return forms | {"regularizers": to_form(self.methods)}

    @property
    def parts(self) -> dict[str, Any]:
        return {
            "optimizer": self.training.optimizer,
            "training": dataclasses.replace(self.training, optimizer=Optimizer()),
            "model": self.model,
            **in_order(self.regularizers),
        }


@dataclass(frozen=True, kw_only=True)
class Study:
    """Everything behind one table.

    Attributes:
        data: A data set, or several by name.
        model: A linen module or an NNX class, or several by name. Each pair of data and model is a
            setting, with its own reference and tuning.
        arms: The rows of the table, by name. The first is the reference.
        training: How arms are trained, unless they change it.
        seeds: How many, or the seeds themselves. Data with folds takes one for each fold.
        trials: Candidates in a search, for each arm that has ranges. 0 tunes nothing.
        trial_seeds: Runs of each candidate.
        search: Whether "each" seed has a search of its own, or all choose from a "shared" one. By
            default it is shared only where that is known to be as safe.
        metric: "accuracy", "balanced_accuracy", "auc", "f1", "log_loss" or "calibration_error";
            for a regression, "rmse", "mae" or "r2"; or a `Metric` of your own. By default RMSE or
            accuracy, which is balanced where classes differ more than twofold in size.
        decision: Where they do, "fitted" predicts rare classes as readily as suits balanced
            accuracy or F1. "likeliest" always names the likeliest class.
        refit: Whether the reported runs train on the validation data too.
        recipe: Whether to add the best combination of the arms' methods as an arm.
        measures: What else to record about reported runs: by name, a `Measure` or its function.
        tests: Further test sets by name: each a path or a `Data`, or a mapping from the names of
            some of the study's data sets to one.
        corruptions: Whether to test images under eight corruptions at five severities too.
        layout: What `paper.tex` shows.
        name: Of the table and of its default folder. By default the file's, or the data's.
    """

    data: Data | str | Path | Mapping[str, Data | str | Path]
    model: Model | Mapping[str, Model]
    arms: Mapping[str, ArmLike]
    training: Training = _TRAINING
    seeds: int | Sequence[int] = 5
    trials: int = 8
    trial_seeds: int = 1
    search: Literal["each", "shared"] | None = None
    metric: str | Metric | None = None
    decision: Literal["fitted", "likeliest"] = "fitted"
    refit: bool = False
    recipe: bool = False
    measures: Mapping[str, Measure | Callable[[Any], Any]] = dataclasses.field(default_factory=dict)
    tests: Mapping[str, Source | Mapping[str, Source]] = dataclasses.field(default_factory=dict)
    corruptions: bool = False
    layout: Layout | None = None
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
        if not (self.metric is None or isinstance(self.metric, Metric) or self.metric in [*NAMED]):
            if isinstance(self.metric, type):
                raise InputError(f"A study's metric is an object: write {self.metric.__name__}().")
            raise unknown("metric", self.metric, NAMED)
        if self.decision not in ("fitted", "likeliest"):
            raise unknown("decision", self.decision, ("fitted", "likeliest"))
        if self.search not in (None, "each", "shared"):
            raise unknown("search", self.search, ("each", "shared"))
        if self.search == "shared" and any(setting.data.folds for setting in self.settings):
            raise InputError(
                "A shared search would choose values on the examples that folds test. "
                "Use search='each', or folds=0."
            )
        if not isinstance(self.name, str | None):
            raise InputError(f"A study's name must be text, such as '{self.name}' in quotes.")
        if not isinstance(self.layout, Layout | None):
            raise InputError("A study's layout must be an rx.Layout.")
        _check_count("trials", self.trials, 0)
        _check_count("trial_seeds", self.trial_seeds, 1)
        # Built once here so that a mistake shows on the line that made it.
        _ = (
            self.rows,
            self.settings,
            self.seed_list,
            self.measure_map,
            [*map(self.tests_of, self.settings)],
        )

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

    @property
    def is_judged_apart(self) -> bool:
        """Whether further runs, which are not refitted, decide the recommendation.

        A recipe grows from the best of all trials, so its own trials would flatter it.
        """
        return self.refit and self.recipe

    def places(self, setting: Setting) -> list[tuple[int, int | None]]:
        """The seed and the fold of each replicate. After the folds comes one with all the data."""
        seeds, folds = self.seed_list, setting.data.fold_count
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
            Setting(
                "/".join(filter(None, (first, second))) or source.name,
                source,
                model,
                first or source.name,
            )
            for first, source in data.items()
            for second, model in models.items()
        ]

    def with_tests(self, tests: Mapping[str, Any]) -> "Study":
        """With more test sets. One replaces another only for the data sets that it is given for."""
        merged = {name: self.by_data(own) for name, own in self.tests.items()}
        for name in (name for name in tests if name != CORRUPTED):
            merged[name] = merged.get(name, {}) | self.by_data(tests[name])
        corruptions = self.corruptions or CORRUPTED in tests
        return dataclasses.replace(self, tests=merged, corruptions=corruptions)

    def by_data(self, test: Source | Mapping[str, Source]) -> dict[str, Source]:
        names = (own.data_name for own in self.settings)
        return dict(test) if isinstance(test, Mapping) else dict.fromkeys(names, test)

    def tests_of(self, setting: Setting) -> dict[str, Data | None]:
        """The further test sets of a setting. None stands for the corruptions."""
        if not isinstance(self.tests, Mapping):
            raise InputError("A study's tests must map names to data.")
        found: dict[str, Data | None] = {}
        known = [*dict.fromkeys(own.data_name for own in self.settings)]
        for name, given in self.tests.items():
            if (
                name in _RESERVED
                or not re.fullmatch(r"[^/:,]+", str(name))
                or not isinstance(name, str)
            ):
                raise InputError(
                    f"A test set cannot be called {name!r}. Choose a name without / : or a comma, "
                    f"and other than {', '.join(_RESERVED)}."
                )
            by_data = self.by_data(given)
            for stray in by_data.keys() - known:
                raise unknown("data set of the study named", stray, known)
            if (source := by_data.get(setting.data_name)) is not None:
                found[name] = source if isinstance(source, Data) else Data(source)
        return found | ({CORRUPTED: None} if self.corruptions else {})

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
