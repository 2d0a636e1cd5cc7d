"""`rx.load`: classifying with the weights that a study kept."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from regulax import models
from regulax.config.forms import from_form
from regulax.data import read_arrays, read_images
from regulax.errors import InputError, unknown
from regulax.platforms import jit
from regulax.regularizers.catalogue import catalogue
from regulax.store import weights
from regulax.store.folder import Folder
from regulax.study.study import Spec, Study
from regulax.training import evaluation
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.optimization import Training
from regulax.training.tasks import Classification

_BATCH = 64


class Classifier:
    """One trained run, with the preprocessing that it was trained with. `load` makes one.

    Attributes:
        arm, seed: Which run it is.
        classes: Their names, in the order of the columns of `probabilities`.
        model, weights: The linen module, and its `params` and `batch_stats`.
    """

    def __init__(self, path: Path, arm: str, own: dict[str, Any]) -> None:
        self.weights, about = weights.load(path)
        self.arm = arm
        self.seed: int = about["seed"]
        self.classes: tuple[str, ...] = tuple(about["classes"])
        ours = [*catalogue().values(), *(getattr(models, name) for name in models.__all__)]
        built_in = {cls.__name__: cls for cls in ours}
        self.model, methods = from_form([about["model"], about["methods"]], built_in, own)
        self._preprocessing = how = about["preprocessing"]
        training = Training(standardize=about["standardize"], precision=about["precision"])
        facts = Classification(len(self.classes)), tuple(how["shape"]), how["dtype"]
        blueprint, leaves = Blueprint.of(self.model, training, methods, *facts)
        moments = about["scale"], about["mean"], about["deviation"]
        self._values = jax.device_put(
            blueprint.completed(RunValues.of(self.seed, 1, 1, *moments, leaves))
        )
        self._logits = jit(functools.partial(evaluation.logits, blueprint))

    def probabilities(self, x: ArrayLike) -> np.ndarray:
        """A row per example and a column per class, for `x` in the form of the training arrays."""
        return np.concatenate([*self._chunks(self._read(x))])

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The name of each example's class, for `x` in the form of the training arrays."""
        return self._likeliest(self._read(x))[0]

    def classify(self, *paths: str | os.PathLike[str]) -> pd.DataFrame:
        """`path`, `class` and `probability` for the image files at `paths`, or in those folders."""
        files, inputs = read_images(paths, self._preprocessing)
        names, chances = self._likeliest(inputs)
        return pd.DataFrame({"path": map(str, files), "class": names, "probability": chances})

    def _read(self, x: ArrayLike) -> np.ndarray:
        if isinstance(x, str | os.PathLike):
            raise InputError("For image files and folders, use classify(path).")
        return read_arrays(x, self._preprocessing)

    def _likeliest(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = [(own.argmax(1), own.max(1)) for own in self._chunks(inputs)]
        numbers, chances = map(np.concatenate, zip(*found, strict=True))
        return np.array(self.classes)[numbers], chances

    def _chunks(self, inputs: np.ndarray) -> Iterator[np.ndarray]:
        for first in range(0, len(inputs), _BATCH):
            rows = np.arange(first, first + _BATCH) % len(inputs)
            logits = np.asarray(self._logits(self.weights, self._values, inputs[rows]), float)
            yield softmax(logits[: len(inputs) - first], axis=1)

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
    """The trained model of one arm, from the weights that a study kept.

    Args:
        out: The study's folder.
        arm: By default the recommended one.
        seed: By default the best on validation data or, with folds, the run on all the data.
        setting: Needed where the study has several.
        study: Needed where the model, or a method that acts in evaluation, is your own class.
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
    best = max(kept, key=lambda own: (own.seed == entry.final_seed, entry.metric.merit(own)))
    own: dict[str, Any] = {}
    if study:  # its models and methods by class, with those of this arm taking precedence
        place = _named("setting", study.settings, entry.name)
        for _, row in sorted(study.rows.items(), key=lambda row: row[0] == arm):
            spec = Spec.of(place, study.training, row).fixed({})
            own |= {type(part).__name__: part for part in (spec.model, *spec.methods)}
    return Classifier(folder.weights(best.id), arm, own)


def _named(kind: str, entries: Iterable[Any], name: str) -> Any:
    known = {entry.name: entry for entry in entries}
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]
