"""The manifest: which records make up a table. Records that it does not name are never mixed in."""

import json
import math
from typing import Any, Literal

from regulax.config.forms import Form
from regulax.config.layout import Layout
from regulax.stats.marks import Scoring
from regulax.store.record import FORMAT, Record, Stored

# How values were chosen: by a search for each seed, by each seed's own resample of a shared search,
# or once for all seeds, whose luck no interval then covers.
Way = Literal["each", "shared", "once"]
Level = bool | int | float | str


class MetricEntry(Stored):
    """All that statistics, tables and figures know of a metric."""

    name: str
    title: str
    heading: str
    higher_is_better: bool
    is_fraction: bool
    balanced: bool = False
    chance: float | None = None  # what guessing scores, if that is so on all data
    version: str = ""  # the digest of its code, unless it is one of the task's own

    @property
    def key(self) -> str:
        """What records store it under, so that an edited metric never reads old scores."""
        return f"{self.name}@{self.version}" if self.version else self.name

    @property
    def scoring(self) -> Scoring:
        sign = 1 if self.higher_is_better else -1
        return Scoring(self.balanced, sign=sign, is_fraction=self.is_fraction)

    def merit(self, record: Record) -> tuple[float, float, int]:
        """Orders the seeds of an arm by validation data alone; the larger is the better."""
        values = record.selection.values if record.selection else {}
        value = self.scoring.sign * values.get(self.key, 0.0)
        return -math.inf if math.isnan(value) else value, -values.get("loss", 0.0), -record.seed


class TrialEntry(Stored):
    """One candidate for an arm's ranged values, judged on validation data."""

    values: dict[str, Form]
    seed: int | None = None  # of the replicate whose search tried it; None if all share one
    runs: list[str]
    score: float | None = None  # None until it has finished, or if it diverged or failed


class RangeEntry(Stored):
    """A tuned value. `chosen` is the exported one, and None while tuning is unfinished."""

    range: Form = None  # None for the learning rate of a recipe
    open: bool = False  # the search was free to go past its ends
    chosen: Form = None
    by_seed: dict[int, Form] = {}
    at_edge: bool = False


class ArmEntry(Stored):
    """A row of the table."""

    name: str
    is_recipe: bool = False  # it combines the other arms
    methods: list[Form] = []  # with the exported values; the shared base is left out
    changes: dict[str, Form] = {}  # a "model", "training" or "data" other than the setting's
    levels: dict[str, Level] = {}  # a factorial's factors (booleans), or a sweep's values
    runs: dict[int, str] = {}  # seed -> record id; a missing seed or record is not done yet
    tests: dict[int, dict[str, str]] = {}  # seed -> name of a test set -> its key in the record
    ranges: dict[str, RangeEntry] = {}
    trials: list[TrialEntry] = []
    exported_seed: int | None = None  # the replicate whose values stand for the arm
    validation: float | None = None  # its metric on validation examples that chose no values
    in_words: list[str] = []  # the exported methods and training, layer by layer


class Plane(Stored):
    """Two-feature data, to draw under the `decision_boundary` measure.

    That measure holds class probabilities as [row][column][class], on an even grid whose first and
    last points are the extent's; rows follow the second feature upward.
    """

    extent: tuple[float, float, float, float]  # left, right, bottom, top
    points: list[tuple[float, float]]
    labels: list[int]


class TestEntry(Stored):
    """A further test set, or one corruption of it at one severity."""

    name: str
    count: int
    of: str = ""  # the set that it is a variant of, and whose notes and groups it has
    kind: str = ""
    severity: int = 0
    counts: bool = True  # toward that set's mean
    generated: bool = False  # by corrupting the setting's own test examples
    groups: dict[str, list[int]] = {}
    notes: list[str] = []


class SettingEntry(Stored):
    """A column group of the table: one data set with one model. Its first arm is the reference."""

    name: str
    data: Form
    model: Form
    training: Form
    training_in_words: str = ""
    base: list[Form] = []  # the methods of every arm
    normalization: Form = None  # what the model brings, unless an arm replaces it
    task: str = "classification"
    target: str | None = None  # the column that is predicted, if it has a name
    leans: bool = False  # a fitted decision rule predicts rare classes more readily
    task_metrics: list[MetricEntry]  # every run has these; the first is the usual one
    metric: MetricEntry  # what arms are judged by
    classes: list[str]
    shape: list[int]
    fingerprint: str
    sizes: dict[str, int]  # examples in train, validation and test, for the first seed
    search: Way | None = None  # None if nothing was tuned
    folds: list[int] = []  # the seed of each fold, which then replace the study's
    final_seed: int | None = None  # with folds, that of the runs on all the data, in no table
    # For each `Scores.examples` of the table, the examples' groups, in the order of their marks.
    # Empty if all seeds have the same examples, and each stands alone.
    groups: dict[str, list[int]] = {}
    test_sets: list[TestEntry] = []
    plane: Plane | None = None
    notes: list[str] = []  # whole sentences, for example on duplicates left out
    caveats: list[str] = []  # those that change what the scores mean, and so open the verdict
    arms: list[ArmEntry]
    yardsticks: list[ArmEntry] = []  # other kinds of model on the same splits, in no comparison
    recommended: str | None = None  # the arm chosen on validation data, never on test data
    recommended_by_seed: dict[int, str] = {}  # with folds, what each chose without its test part

    @property
    def further_tests(self) -> list[TestEntry]:
        """Without their single corruptions."""
        return [own for own in self.test_sets if not own.of]

    def variants_of(self, test: TestEntry) -> list[TestEntry]:
        return [own for own in self.test_sets if own.of == test.name]

    @property
    def scored_metrics(self) -> list[MetricEntry]:
        """The study's, the task's others, and those of calibration at a fitted temperature."""
        plain = {own.name: own for own in (self.metric, *self.task_metrics)}
        scaled = [
            own.but(
                name=f"scaled_{own.name}",
                title=f"{own.title} after temperature scaling",
                heading=f"Scaled {own.heading.lower()}",
            )
            for own in self.task_metrics
            if self.classes and not own.higher_is_better
        ]
        return [*plain.values(), *scaled]


class Invocation(Stored):
    """A command, with the options that made its table what it is."""

    command: str
    options: dict[str, Any]


class Manifest(Stored):
    """What one command asked for."""

    format: int = FORMAT
    name: str
    command: str  # for people to read
    invocation: Invocation | None = None  # for `rerun`; None if the study was run from Python
    seeds: list[int]
    trials: int = 0
    tested: bool = True  # False: test data was not scored, and tables show validation
    refit: bool = False  # True: reported runs also trained on the validation data, and have none
    settings: list[SettingEntry]
    layout: Layout | None = None
    # What `score` added: by test set, its path for each data set. The corruptions have none.
    added: dict[str, dict[str, str]] = {}

    @property
    def shown_runs(self) -> list[str]:
        """Those whose records a report reads: the table's, and the trials that have no score."""
        arms = [arm for setting in self.settings for arm in (*setting.arms, *setting.yardsticks)]
        unscored = [trial for arm in arms for trial in arm.trials if trial.score is None]
        reported = [run for arm in arms for run in arm.runs.values()]
        return reported + [run for trial in unscored for run in trial.runs]

    def covers(self, other: "Manifest") -> bool:
        """Whether its table has every row and seed of the other's, made in the same way."""
        return self._cells() >= other._cells()

    def _cells(self) -> set[tuple[object, ...]]:
        how = (self.format, self.trials, self.tested, self.refit)
        cells: set[tuple[object, ...]] = set()
        for setting in self.settings:
            forms = json.dumps([setting.data, setting.model, setting.training])
            column, seeds = (setting.name, forms, setting.metric.name), self.seeds_of(setting)
            cells |= {(how, column, own.name) for own in setting.test_sets}
            cells |= {(how, column, arm.name, seed) for arm in setting.arms for seed in seeds}
        return cells

    def seeds_of(self, setting: SettingEntry) -> list[int]:
        return setting.folds or self.seeds


def check_layout(manifest: Manifest) -> None:
    settings = manifest.settings
    if manifest.layout:
        manifest.layout.check(
            tests=[own.name for setting in settings for own in setting.test_sets],
            metrics=[own.name for setting in settings for own in setting.scored_metrics],
            others=[name for s in settings for name in (s.name, *(arm.name for arm in s.arms))],
        )
