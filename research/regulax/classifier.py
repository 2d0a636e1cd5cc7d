"""`rx.load`: classifying with the weights that a study kept."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from regulax.data import read_arrays, read_images
from regulax.errors import InputError, unknown
from regulax.regularizers.base import Weights
from regulax.store import weights as stored
from regulax.store.folder import Folder
from regulax.study.spec import Spec
from regulax.study.study import Study
from regulax.study.training import Training
from regulax.training import evaluation
from regulax.training.blueprint import Blueprint
from regulax.training.program import compiler_options
from regulax.training.state import Values

_BATCH = 64


class Classifier:
    """One trained run, with the preprocessing that it was trained with."""

    def __init__(self, path: Path, arm: str, examples: dict[str, Any]) -> None:
        arrays, about = stored.load(path)
        self.arm, self.seed, self.classes = arm, about["seed"], tuple(about["classes"])
        self.weights = Weights(arrays["params"], arrays["batch_stats"])
        self.model = stored.decode(about["model"], examples)
        self._preprocessing = about["preprocessing"]
        methods = [stored.decode(method, examples) for method in about["methods"]]
        training = Training(standardize=about["standardize"], precision=about["precision"])
        facts = (
            len(self.classes),
            tuple(self._preprocessing["shape"]),
            self._preprocessing["dtype"],
        )
        blueprint, leaves = Blueprint.of(self.model, training, methods, *facts)
        moments = (about["scale"], arrays["mean"], arrays["deviation"])
        self._values = Values.of(self.seed, 1, 1, *moments, leaves)
        self._logits = jax.jit(
            functools.partial(evaluation.logits, blueprint), compiler_options=compiler_options()
        )

    def probabilities(self, x: ArrayLike) -> np.ndarray:
        """A row per example and a column per class, for arrays in the form of the training data."""
        if isinstance(x, str | os.PathLike):
            raise InputError("For image files and folders, use classify(path).")
        return self._probabilities(read_arrays(x, self._preprocessing))

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The name of each example's class."""
        return np.array(self.classes)[self.probabilities(x).argmax(1)]

    def classify(self, *paths: str | os.PathLike[str]) -> pd.DataFrame:
        """`path`, `class` and `probability` for image files, and for those in folders."""
        files, inputs = read_images(paths, self._preprocessing)
        found = self._probabilities(inputs)
        names = np.array(self.classes)[found.argmax(1)]
        return pd.DataFrame({"path": map(str, files), "class": names, "probability": found.max(1)})

    def _probabilities(self, inputs: np.ndarray) -> np.ndarray:
        rows = np.resize(np.arange(len(inputs)), (-(-len(inputs) // _BATCH), _BATCH))
        logits = [np.asarray(self._logits(self.weights, self._values, inputs[own])) for own in rows]
        return softmax(np.concatenate(logits)[: len(inputs)].astype(float), axis=1)

    def __repr__(self) -> str:
        return f"<Classifier: arm {self.arm!r}, seed {self.seed}, {len(self.classes)} classes>"


def load(
    out: str | Path,
    arm: str | None = None,
    *,
    seed: int | None = None,
    setting: str | None = None,
    study: Study | None = None,
) -> Classifier:
    """By default, the recommended arm's best seed on validation data or, with folds, its final run.

    `study` is needed only where the model, or a method that acts at evaluation, is your own class.
    """
    folder = Folder(out)
    settings = folder.read_manifest().settings
    if setting is None and len(settings) > 1:
        raise InputError(f"Name one of the settings: {', '.join(own.name for own in settings)}.")
    entry = _named("setting", settings, setting or settings[0].name)
    arm = arm or entry.recommended or (entry.arms[0].name if len(entry.arms) == 1 else None)
    if arm is None:
        raise InputError(
            "No arm is recommended, as the study is unfinished or has no validation data. "
            f"Name one of: {', '.join(own.name for own in entry.arms)}."
        )
    runs = _named("arm", entry.arms, arm).runs
    records = [folder.read_record(run) for run in runs.values() if folder.weights(run).exists()]
    kept = [record for record in records if record and seed in (None, record.seed)]
    if not kept:
        which = "no weights" if seed is None else f"no weights for seed {seed}"
        keep = "best" if seed is None else "all"
        raise InputError(f"Arm {arm!r} has {which}. Run the study again with --keep {keep}.")
    best = max(
        kept, key=lambda record: (record.seed == entry.final_seed, record.merit(entry.metric))
    )
    return Classifier(
        folder.weights(best.id), arm, _examples(study, entry.name, arm) if study else {}
    )


def _named(kind: str, entries: Iterable[Any], name: str) -> Any:
    known = {entry.name: entry for entry in entries}
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]


def _examples(study: Study, setting: str, arm: str) -> dict[str, Any]:
    """The study's models and methods by class, with those of this arm taking precedence."""
    own = _named("setting", study.settings, setting)
    rows = sorted(study.rows.items(), key=lambda row: row[0] == arm)
    specs = [Spec.of(own, study.training, row).fixed({}) for _, row in rows]
    return {type(part).__name__: part for spec in specs for part in (spec.model, *spec.methods)}
