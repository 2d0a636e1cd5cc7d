"""What was predicted for each tested example, and by which runs."""

from typing import Any

import numpy as np
import pandas as pd

from regulax.analysis.evidence import ArmResults, SettingResults, labels_of
from regulax.store.examples import SettingExamples
from regulax.store.record import Scores

COLUMNS = ["setting", "arm", "example", "label", "predicted", "probability"]

ArmRun = tuple[ArmResults, int]  # with its seed


def advised_runs(setting: SettingResults) -> list[ArmRun]:
    """The good runs of the recommended arm or, with folds, of the arm that each fold recommended.

    Without a recommendation, the study's first arm stands in, whichever is now the reference.
    """
    entry = setting.entry
    overall = None if entry.folds else entry.recommended
    return [
        (arm, seed)
        for arm in setting.arms
        for seed in arm.ok
        if arm is setting.named(entry.recommended_by_seed.get(seed, overall) or entry.arms[0].name)
    ]


def once_each(setting: SettingResults, runs: list[ArmRun]) -> list[ArmRun]:
    """Runs that score no example twice: every fold, or else the seed that `rx.load` takes."""
    if setting.entry.folds:
        return runs
    metric = setting.metric.but(version="")  # a table's records have it under its plain name
    return sorted(runs, key=lambda run: metric.merit(run[0].ok[run[1]]))[-1:]


def predicted_by(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Each example's predicted class, and the probability of that class."""
    classes, sure = scores.predictions["predicted"], scores.predictions["probability"]
    return classes.array(scores.count).astype(int), sure.array(scores.count)


def frame(settings: list[tuple[SettingResults, SettingExamples]]) -> pd.DataFrame:
    parts = [part for setting, stored in settings for part in _by_arm(setting, stored)]
    if not parts:
        return pd.DataFrame(columns=COLUMNS)
    whole = pd.concat(parts, ignore_index=True)
    # One setting may have row numbers, and another paths.
    return whole.astype({"example": str}) if whole["example"].dtype == object else whole


def values_of(scores: Scores) -> list[np.ndarray]:
    """A regression's true and predicted values."""
    return [scores.predictions[key].array(scores.count) for key in ("label", "predicted")]


def _said(scores: Scores, classes: list[str]) -> list[Any]:
    """Labels, predictions and probabilities."""
    if not classes:  # through text, or float32's 0.1 would be written as 0.10000000149
        return [*(own.astype("f4").astype(str).astype(float) for own in values_of(scores)), np.nan]
    names, (predicted, sure) = np.array(classes, object), predicted_by(scores)
    return [names[labels_of(scores)], names[predicted], sure.round(4)]


def _by_arm(setting: SettingResults, stored: SettingExamples) -> list[pd.DataFrame]:
    reference = [(setting.reference, seed) for seed in setting.reference.ok]
    runs = [*once_each(setting, reference), *once_each(setting, advised_runs(setting))]
    frames: dict[ArmResults, list[pd.DataFrame]] = {}
    for arm, seed in dict.fromkeys(runs):
        if (scores := arm.ok[seed].test) is None:
            continue
        names = next(group for group in stored.names if arm.name in group.arms)
        columns = (
            setting.name,
            arm.name,
            names.examples[scores.examples],
            *_said(scores, names.classes),
        )
        frames.setdefault(arm, []).append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    return [pd.concat(folds).sort_values("example", kind="stable") for folds in frames.values()]
