"""The record of one run: how its training went, and how its weights score."""

import base64
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from regulax.config.forms import Form
from regulax.training.stopping import History, Rulings

FORMAT = 2
OWN_PARTS = ("train", "validation", "crossed")  # these follow from the run's id
BOUNDARY = "decision_boundary"  # the measure that data with two features gets


class Stored(BaseModel):
    """A frozen, validated piece of a stored file."""

    # Strict JSON has no NaN, and the history of a diverged run does.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Packed(Stored):
    """An array as base64. Booleans take a bit each."""

    dtype: str
    text: str

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        content = np.packbits(array) if array.dtype == bool else array
        return cls(dtype=array.dtype.str, text=base64.b64encode(content.tobytes()).decode())

    def array(self, count: int) -> np.ndarray:
        if np.dtype(self.dtype) != bool:
            return np.frombuffer(base64.b64decode(self.text), self.dtype).astype(float)
        bits = np.frombuffer(base64.b64decode(self.text), np.uint8)
        return np.unpackbits(bits, count=count).astype(bool)


class Scores(Stored):
    """How a run's weights do on some examples. A metric is also an attribute, as `.accuracy`."""

    values: dict[str, float]  # by `MetricEntry.key`
    count: int
    examples: str = ""  # equal for two runs exactly when they speak of the same examples
    # These two have an entry for each example, sorted by class. The training split has neither.
    marks: dict[str, Packed] = {}  # by metric: the example's share of it
    predictions: dict[str, Packed] = {}
    offsets: list[float] = []  # what a decision rule added to each class's logit
    biases: dict[str, float] = {}  # of the values that have one: see `Metric.noise_floor`
    temperature: float | None = None  # behind the metrics whose names begin with scaled_
    class_counts: list[int] = []
    class_correct: list[int] = []
    confusion: list[tuple[int, int, int]] = []  # (true, predicted, count), mistakes only
    reliability: list[tuple[int, float, float]] = []  # (count, confidence, accuracy) per used bin

    def __getattr__(self, name: str) -> Any:
        values = self.__dict__.get("values", {})
        return values[name] if name in values else super().__getattr__(name)  # type: ignore[misc]

    @property
    def correct(self) -> np.ndarray:
        """Whether each example was right."""
        return self.marks["accuracy"].array(self.count)


class Environment(Stored):
    """Where a run was computed."""

    versions: dict[str, str]
    device: str
    precision: str
    products: str | None = None  # on an accelerator, JAX's precision for those of matrices
    threads: int | None = None
    form: str | None = None  # of its pack, where that was chosen by timing
    commit: str | None = None


class Record(Stored):
    """Everything that a finished run leaves. Arms that are the same share one."""

    format: int = FORMAT  # of the file that it was read from
    id: str
    seed: int
    status: Literal["ok", "diverged", "failed"]
    error: str | None = None  # one line, unless the status is ok
    traceback: str | None = None
    settings: dict[str, Form] = {}
    identity: dict[str, str] = {}  # the digests behind `id`, to say why a run must be repeated
    environment: Environment
    seconds: float = 0.0
    training_seconds: float | None = None  # of its steps alone, without compiling
    flops: int | None = None  # of all its steps
    prediction_flops: int | None = None  # for one example
    epochs_trained: int = 0
    chosen_epoch: int = 0  # whose weights were scored, counted from 1
    history: History = {}  # a list per column, with a value per evaluation
    measures: dict[str, Any] = {}  # nested lists; per-epoch measures have a leading history axis
    rulings: Rulings | None = None
    # On "train", on "validation", and on each test set under the digest of its examples. Where a
    # rule picked the epoch, "crossed" scores each validation half at the other half's pick.
    scores: dict[str, Scores] = {}

    @property
    def train(self) -> Scores | None:
        return self.scores.get("train")

    @property
    def validation(self) -> Scores | None:
        return self.scores.get("validation")

    @property
    def test(self) -> Scores | None:
        return self.scores.get("test")

    @property
    def selection(self) -> Scores | None:
        """The validation scores that every choice goes by."""
        return self.scores.get("crossed", self.validation)

    def lacks(self, metric: str, tests: Iterable[str] = ()) -> list[str]:
        """The parts that are still to be scored by the metric with that key."""
        if self.status != "ok":
            return []
        parts = [*(part for part in OWN_PARTS if part in self.scores), *tests]
        return [p for p in parts if p not in self.scores or metric not in self.scores[p].values]

    def scored(self, more: Mapping[str, Scores]) -> Self:
        """The record with further scores of the same weights. Those that it has stay."""
        scores = {**more, **self.scores}
        for part in more.keys() & self.scores.keys():
            new, old = more[part], self.scores[part]
            both = {n: getattr(new, n) | getattr(old, n) for n in ("values", "marks", "biases")}
            scores[part] = old.but(**both)
        return self.but(scores=scores)

    def shown(self, metric: str, tests: Mapping[str, str]) -> Self | None:
        """The record as a table sees it: with that metric and those test sets, by plain names."""
        if self.lacks(metric, tests.values()):
            return None

        def named(by_key: dict[str, Any]) -> dict[str, Any]:
            kept = (key for key in by_key if key == metric or "@" not in key)
            return {key.partition("@")[0]: by_key[key] for key in kept}

        keys = {part: part for part in OWN_PARTS} | dict(tests)
        if not tests and self.selection and self.selection.marks:
            # The table then shows validation data, which must not flatter a stopped run.
            keys["validation"] = "crossed" if "crossed" in self.scores else "validation"
        parts = {name: self.scores[key] for name, key in keys.items() if key in self.scores}
        scores = {n: s.but(values=named(s.values), marks=named(s.marks)) for n, s in parts.items()}
        for name, part in parts.items():
            if name in ("validation", "crossed", "test", "with_copies") and not math.isfinite(
                part.values[metric]
            ):
                error = f"{metric.partition('@')[0]} is not finite on the {name} examples"
                return self.but(scores={}, status="diverged", error=error)
        return self.but(scores=scores)
