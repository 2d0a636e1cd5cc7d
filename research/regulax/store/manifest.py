"""The manifest: which records make up a table. Records that it does not name are never mixed in."""

from typing import Literal

from regulax.store.document import Document, Part

RECIPE = "recipe"  # the arm that combines the others

Metric = Literal["accuracy", "balanced_accuracy"]
# How values were chosen: by a search for each seed, by each seed's own resample of a shared search,
# or once for all seeds, whose luck no interval then covers.
Way = Literal["each", "shared", "once"]
Level = bool | int | float | str


class TrialEntry(Part):
    """One candidate for an arm's ranged values, judged on validation data."""

    values: dict[str, Level]
    seed: int | None = None  # of the replicate whose search tried it; None if all share one
    runs: list[str]
    score: float | None = None  # None until it has finished, or if it diverged or failed


class RangeEntry(Part):
    """A tuned value. `chosen` is the exported one, and None while tuning is unfinished."""

    text: str
    log: bool = False
    open: bool = False  # the search was free to go past its ends
    chosen: Level | None = None
    by_seed: dict[int, Level] = {}
    at_edge: bool = False


class ArmEntry(Part):
    """A row of the table."""

    name: str
    methods: list[str] = []  # as Python, with the exported values; the shared base is left out
    changes: list[str] = []  # as Python: a model, training or data other than the setting's
    levels: dict[str, Level] = {}  # a factorial's factors (booleans), or a sweep's values
    runs: dict[int, str] = {}  # seed -> record id; a missing seed or record is not done yet
    ranges: dict[str, RangeEntry] = {}
    trials: list[TrialEntry] = []
    exported_seed: int | None = None  # the replicate whose values stand for the arm
    validation: float | None = None  # its metric on validation examples that chose no values
    in_words: list[str] = []  # the exported methods and training, layer by layer


class Plane(Part):
    """Two-feature data, to draw under the `decision_boundary` measure.

    That measure holds class probabilities as [row][column][class], on an even grid whose first and
    last points are the extent's; rows follow the second feature upward.
    """

    extent: tuple[float, float, float, float]  # left, right, bottom, top
    points: list[tuple[float, float]]
    labels: list[int]


class SettingEntry(Part):
    """A column group of the table: one data set with one model. Its first arm is the reference."""

    name: str
    data: str  # these four as Python
    model: str
    training: str
    base: list[str] = []
    metric: Metric = "accuracy"
    classes: list[str]
    shape: list[int]
    fingerprint: str
    sizes: dict[str, int]  # examples in train, validation and test, for the first seed
    search: Way | None = None  # None if nothing was tuned
    folds: list[int] = []  # the seed of each fold, which then replace the study's
    final_seed: int | None = None  # with folds, that of the runs on all the data, in no table
    # For each `Scores.examples` of the table, the examples' groups, in the order of `correct`.
    # Empty if all seeds have the same examples, and each stands alone.
    groups: dict[str, list[int]] = {}
    plane: Plane | None = None
    notes: list[str] = []  # whole sentences, for example on duplicates left out
    caveats: list[str] = []  # those that change what the scores mean, and so open the verdict
    arms: list[ArmEntry]
    recommended: str | None = None  # the arm chosen on validation data, never on test data
    recommended_by_seed: dict[int, str] = {}  # with folds, what each chose without its test part


class Manifest(Document):
    """What one command asked for."""

    name: str
    command: str  # how to reproduce it
    seeds: list[int]
    trials: int = 0
    tested: bool = True  # False: test data was never scored, and tables show validation
    refit: bool = False  # True: reported runs also trained on the validation data, and have none
    settings: list[SettingEntry]

    def covers(self, other: "Manifest") -> bool:
        """Whether its table has every row and seed of the other's, made in the same way."""
        return self._cells() >= other._cells()

    def _cells(self) -> set[tuple[object, ...]]:
        how = (self.trials, self.tested, self.refit)
        return {
            (*how, own.name, own.data, own.model, own.training, arm.name, seed)
            for own in self.settings
            for arm in own.arms
            for seed in self.seeds_of(own)
        }

    def seeds_of(self, setting: SettingEntry) -> list[int]:
        """Those of its table."""
        return setting.folds or self.seeds
