"""Results as pandas frames. Scores are fractions, at full precision."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import ArmResults, SettingResults, Split
from regulax.stats.paired import Contrast

Row = dict[str, Any]

_SPLITS: tuple[Split, ...] = ("train", "validation", "test")
_FIELDS = ("accuracy", "balanced_accuracy", "loss", "calibration_error")
_SCORES = [f"{split}_{field}" for split in _SPLITS for field in _FIELDS]
_RUNS = ["setting", "arm", "seed", "status", "epochs_trained"]
_RUNS += ["train_accuracy", "validation_accuracy", "test_accuracy", "test_loss"]
_TABLE = ["setting", "arm", "n", "test_accuracy", "test_accuracy_sd"]
_TABLE += ["difference", "difference_low", "difference_high", "p_holm"]
EFFECTS = ["setting", "effect", "kind", "backgrounds"]


def runs(settings: list[SettingResults]) -> pd.DataFrame:
    rows = [
        {
            "setting": setting.name,
            "arm": arm.name,
            "seed": seed,
            "status": record.status,
            "epochs_trained": record.epochs_trained,
            **{
                f"{split}_{field}": getattr(arm.scores(split).get(seed), field, math.nan)
                for split in _SPLITS
                for field in _FIELDS
            },
            "with_copies": setting.with_copies(record),
            "chosen_epoch": record.chosen_epoch,
            "seconds": record.seconds,
            "record": record.id,
            "error": record.error or "",
            "fold": setting.entry.folds.index(seed) if setting.entry.folds else None,
            "recommended": arm
            is setting.named(
                setting.entry.recommended_by_seed.get(seed, setting.entry.recommended)
            ),
        }
        for setting in settings
        for arm in setting.arms
        for seed, record in arm.records.items()
    ]
    last = ["chosen_epoch", "seconds", "record", "error", "fold", "recommended", "with_copies"]
    return _frame(rows, [*_RUNS, *_SCORES, *last]).astype({"fold": "Int64"})


def table(analyses: list[Analysis]) -> pd.DataFrame:
    rows = [summary(analysis, arm) for analysis in analyses for arm in analysis.setting.arms]
    return _frame(rows, _TABLE)


def summary(analysis: Analysis, arm: ArmResults) -> Row:
    """One arm's row of the table."""
    setting = analysis.setting
    statuses = [record.status for record in arm.records.values()]
    row = {
        "setting": setting.name,
        "arm": arm.name,
        "n": len(arm.ok),
        **_contrast(analysis.differences.get(arm, Contrast())),
        "metric": setting.entry.metric,
        "split": setting.split,
        "reference": setting.reference.name,
        "planned": arm.planned,
        "diverged": statuses.count("diverged"),
        "failed": statuses.count("failed"),
    }
    if arm is setting.reference:
        row["outcome"] = "reference"
    for split in reversed(_SPLITS):
        for field in _FIELDS:
            values = arm.values(split, field)
            row[f"{split}_{field}"] = _mean(values)
            if field.endswith("accuracy"):
                row[f"{split}_{field}_sd"] = values.std(ddof=1) if len(values) > 1 else math.nan
    return row | {
        "gap": row["train_accuracy"] - row[f"{setting.split}_accuracy"],
        "chosen_epoch": _mean(np.array([record.chosen_epoch for record in arm.ok.values()])),
        "recommended": arm is setting.recommended,
        "validation_score": math.nan if arm.entry.validation is None else arm.entry.validation,
        "flags": " ".join(flag.kind for flag in analysis.flags if arm in flag.arms),
        "methods": "; ".join(arm.entry.methods + arm.entry.changes),
        "with_copies": _mean(np.array([*map(setting.with_copies, arm.ok.values())])),
    }


def effects(analyses: list[Analysis]) -> pd.DataFrame:
    rows = [
        {
            "setting": analysis.setting.name,
            "effect": effect.name,
            "kind": "main" if len(effect.factors) == 1 else "interaction",
            "backgrounds": effect.backgrounds,
            **_contrast(effect.contrast),
            "metric": analysis.setting.entry.metric,
            "split": analysis.setting.split,
        }
        for analysis in analyses
        for effect in analysis.effects
    ]
    return _frame(rows, [*EFFECTS, *_contrast(Contrast()), "metric", "split"])


def classes(settings: list[SettingResults]) -> pd.DataFrame:
    rows = [row for setting in settings for arm in setting.arms for row in _classes(setting, arm)]
    return _frame(rows, ["setting", "arm", "class", "split", "n", "examples", "accuracy"])


def history(settings: list[SettingResults]) -> pd.DataFrame:
    rows = [
        {"setting": setting.name, "arm": arm.name, "seed": seed}
        | dict(zip(record.history, values, strict=True))
        for setting in settings
        for arm in setting.arms
        for seed, record in arm.records.items()
        for values in zip(*record.history.values(), strict=True)
    ]
    return _frame(rows, ["setting", "arm", "seed", "epoch"]).astype({"epoch": int})


def _classes(setting: SettingResults, arm: ArmResults) -> Iterator[Row]:
    scores = arm.scores(setting.split).values()
    # An arm that brings other classes has no names for them here.
    if not scores or any(len(s.class_counts) != len(setting.entry.classes) for s in scores):
        return
    counts = np.sum([s.class_counts for s in scores], axis=0).tolist()
    correct = np.sum([s.class_correct for s in scores], axis=0).tolist()
    for name, seen, right in zip(setting.entry.classes, counts, correct, strict=True):
        yield {
            "setting": setting.name,
            "arm": arm.name,
            "class": name,
            "split": setting.split,
            "n": len(scores),
            "examples": seen / len(scores),
            "accuracy": right / seen if seen else math.nan,
        }


def _contrast(contrast: Contrast) -> Row:
    seeds, joint = contrast.seeds, contrast.joint
    return {
        "difference": contrast.mean,
        "difference_low": seeds.low if seeds else math.nan,
        "difference_high": seeds.high if seeds else math.nan,
        "p_holm": contrast.p_holm,
        "p": seeds.p if seeds else math.nan,
        "joint_low": joint.low if joint else math.nan,
        "joint_high": joint.high if joint else math.nan,
        "joint_p_holm": contrast.joint_p_holm,
        "joint_p": joint.p if joint else math.nan,
        "effective_groups": contrast.groups,
        "pairs": len(contrast.by_seed),
        "outcome": contrast.outcome,
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan


def _frame(rows: list[Row], first: list[str]) -> pd.DataFrame:
    columns = dict.fromkeys([*first, *(key for row in rows for key in row)])
    return pd.DataFrame(rows, columns=list(columns))
