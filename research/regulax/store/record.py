"""The record of one run."""

import base64
from typing import Any, Literal

import numpy as np

from regulax.store.document import Document, Part


class Scores(Part):
    """How the reported weights do on one split, in evaluation mode and on clean inputs."""

    loss: float  # mean log loss, without any penalty
    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    class_counts: list[int]
    class_correct: list[int]
    confusion: list[tuple[int, int, int]] = []  # (true, predicted, count), mistakes only
    reliability: list[tuple[int, float, float]] = []  # (count, confidence, accuracy) per used bin
    correct_bits: str = ""  # left empty for the training split, like the two above
    examples: str = ""  # equal for two runs exactly when their bits speak of the same examples

    @property
    def correct(self) -> np.ndarray:
        """Whether each example was right. Examples are sorted by class."""
        return _unpacked(self.correct_bits, sum(self.class_counts))


class Choosing(Part):
    """Each validation example as `Record.selection` scores it, so that any subset can choose."""

    correct_bits: str
    loss_bytes: str  # base64 of little-endian float16

    @property
    def losses(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.loss_bytes), "<f2").astype(float)

    @property
    def correct(self) -> np.ndarray:
        return _unpacked(self.correct_bits, len(self.losses))


def _unpacked(bits: str, count: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(base64.b64decode(bits), np.uint8), count=count).astype(bool)


class Environment(Part):
    """Where a run was computed."""

    versions: dict[str, str]
    device: str
    precision: str
    threads: int | None = None
    commit: str | None = None


class Record(Document):
    """Everything that a finished run leaves. Arms that are the same share one."""

    id: str
    seed: int
    status: Literal["ok", "diverged", "failed"]
    error: str | None = None  # one line, unless the status is ok
    traceback: str | None = None
    settings: dict[str, Any] = {}
    identity: dict[str, str] = {}  # the digests behind `id`, to say why a run must be repeated
    environment: Environment
    seconds: float = 0.0
    epochs_trained: int = 0
    chosen_epoch: int = 0  # whose weights were scored, counted from 1
    # Columns with a value per evaluation. Always: epoch, objective, penalty, gradient_norm. With
    # data for them: train_ and validation_ loss, accuracy and balanced_accuracy.
    history: dict[str, list[float]] = {}
    measures: dict[str, Any] = {}  # nested lists; per-epoch measures have a leading history axis
    train: Scores | None = None
    validation: Scores | None = None
    test: Scores | None = None
    copied: Scores | None = None  # the test examples that have a near copy in training
    # Validation loss, accuracy and balanced_accuracy to choose by. Where a rule picked the epoch,
    # each half of the examples is scored at the epoch that the other half would have picked.
    selection: dict[str, float] = {}
    choosing: Choosing | None = None

    def untested(self) -> "Record":
        return self.model_copy(update={"test": None, "copied": None})

    def merit(self, metric: str) -> tuple[float, float, int]:
        """Orders the seeds of an arm by validation data alone; the larger is the better."""
        return self.selection.get(metric, 0.0), -self.selection.get("loss", 0.0), -self.seed
