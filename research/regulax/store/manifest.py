"""The manifest: which records make up a table. Records that it does not name are never mixed in."""

from typing import Literal

from regulax.store.document import Document, Part

Metric = Literal["accuracy", "balanced_accuracy"]
Level = bool | int | float | str


class TrialEntry(Part):
    """One candidate for an arm's ranged values, judged on validation data."""

    values: dict[str, Level]
    runs: list[str]
    score: float | None = None  # None until it has finished, or if it diverged or failed


class RangeEntry(Part):
    """A tuned value. `chosen` is None while tuning is unfinished."""

    text: str
    log: bool = False
    chosen: Level | None = None
    at_edge: bool = False


class ArmEntry(Part):
    """A row of the table."""

    name: str
    methods: list[str] = []  # as Python, with the chosen values; the shared base is left out
    changes: list[str] = []  # as Python: a model, training or data other than the setting's
    levels: dict[str, Level] = {}  # a factorial's factors (booleans), or a sweep's values
    runs: dict[int, str] = {}  # seed -> record id; a missing seed or record is not done yet
    ranges: dict[str, RangeEntry] = {}
    trials: list[TrialEntry] = []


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
    test_groups: list[int] | None = None  # per test example, in the order of `Scores.correct`
    plane: Plane | None = None
    notes: list[str] = []  # whole sentences, for example on duplicates left out
    arms: list[ArmEntry]
    recommended: str | None = None  # the arm chosen on validation data, never on test data


class Manifest(Document):
    """What one command asked for."""

    name: str
    command: str  # how to reproduce it
    seeds: list[int]
    trials: int = 0
    tested: bool = True  # False: test data was never scored, and tables show validation
    refit: bool = False  # True: reported runs also trained on the validation data, and have none
    settings: list[SettingEntry]
