"""Results as pandas frames. Scores are fractions, at full precision."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from regulax.analysis import costs
from regulax.analysis.across import across
from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import ArmResults, SettingResults, Split
from regulax.config.forms import written
from regulax.stats.paired import Contrast
from regulax.store.manifest import SettingEntry
from regulax.store.record import Record

Row = dict[str, Any]

_SPLITS: tuple[Split, ...] = ("train", "validation", "test")
EFFECTS = ["setting", "effect", "kind", "backgrounds"]
CLASSES = ["setting", "arm", "class", "split", "n", "examples", "accuracy"]
SCORES = ["setting", "arm", "test_set", "metric", "value"]
SCORES += ["difference", "difference_low", "difference_high"]
ACROSS = ["arm", "test_set", "mean_rank", "wins", "losses"]
COSTS = ["setting", "arm", "training_seconds", "relative_time", "flops", "relative_flops"]
BUDGETS = ["setting", "arm", "trials", "expected_validation_score"]
YARDSTICKS = ["setting", "model", "n"]


def runs(settings: list[SettingResults]) -> pd.DataFrame:
    rows = [
        {
            "setting": setting.name,
            "arm": arm.name,
            "seed": seed,
            "status": record.status,
            "epochs_trained": record.epochs_trained,
            **{
                f"{split}_{metric.name}": _value(record, split, metric.name)
                for split in _SPLITS
                for metric in setting.metrics
            },
            "with_copies": _value(record, "with_copies", setting.metric.name),
            "chosen_epoch": record.chosen_epoch,
            "seconds": record.seconds,
            "record": record.id,
            "error": record.error or "",
            "fold": setting.entry.folds.index(seed) if setting.entry.folds else None,
            "recommended": arm is setting.recommended_for(seed),
        }
        for setting in settings
        for arm in setting.arms
        for seed, record in arm.records.items()
    ]
    last = ["chosen_epoch", "seconds", "record", "error", "fold", "recommended", "with_copies"]
    usual = [f"{split}_{settings[0].usual.name}" for split in _SPLITS]
    first = ["setting", "arm", "seed", "status", "epochs_trained", *usual, "test_loss"]
    scores = [f"{split}_{m.name}" for split in _SPLITS for s in settings for m in s.metrics]
    return _frame(rows, [*first, *scores, *last]).astype({"fold": "Int64"})


def table(analyses: list[Analysis]) -> pd.DataFrame:
    rows = [summary(analysis, arm) for analysis in analyses for arm in analysis.setting.arms]
    usual = f"test_{analyses[0].setting.usual.name}"
    comparison = ["difference", "difference_low", "difference_high", "p_holm"]
    return _frame(rows, ["setting", "arm", "n", usual, f"{usual}_sd", *comparison])


def summary(analysis: Analysis, arm: ArmResults) -> Row:
    """One arm's row of the table."""
    setting, usual = analysis.setting, analysis.setting.usual.name
    statuses = [record.status for record in arm.records.values()]
    row = {
        "setting": setting.name,
        "arm": arm.name,
        "n": len(arm.ok),
        **_contrast(analysis.differences.get(arm, Contrast())),
        "metric": setting.metric.name,
        "split": setting.split,
        "reference": setting.reference.name,
        "planned": arm.planned,
        "diverged": statuses.count("diverged"),
        "failed": statuses.count("failed"),
    }
    if arm is setting.reference:
        row["outcome"] = "reference"
    for split in reversed(_SPLITS):
        for metric in setting.metrics:
            values, column = arm.values(split, metric.name), f"{split}_{metric.name}"
            row[column] = _mean(values)
            if metric.higher_is_better or metric in (setting.metric, setting.usual):
                row[f"{column}_sd"] = values.std(ddof=1) if len(values) > 1 else math.nan
    return row | {
        "gap": setting.usual.scoring.sign
        * (row[f"train_{usual}"] - row[f"{setting.split}_{usual}"]),
        "chosen_epoch": _mean(np.array([record.chosen_epoch for record in arm.ok.values()])),
        "recommended": arm is setting.recommended,
        "validation_score": math.nan if arm.entry.validation is None else arm.entry.validation,
        "flags": " ".join(flag for flag, arms in analysis.flags.items() if arm in arms),
        "methods": "; ".join(map(written, arm.parts)),
        "with_copies": _mean(arm.values("with_copies", setting.metric.name)),
    }


def yardsticks(analyses: list[Analysis]) -> pd.DataFrame:
    rows = [
        {"setting": setting.name, "model": own.name, "n": len(own.ok)}
        | {
            f"{setting.split}_{m.name}": _mean(own.values(setting.split, m.name))
            for m in setting.metrics
        }
        | {"metric": setting.metric.name, **_contrast(lead)}
        for analysis in analyses
        for setting in [analysis.setting]
        for own, lead in analysis.yardsticks.items()
    ]
    return _frame(rows, YARDSTICKS)


def scores(analyses: list[Analysis]) -> pd.DataFrame:
    rows = []
    for analysis in analyses:
        entry = analysis.setting.entry
        for test, metric in itertools.product(_test_sets(entry), entry.scored_metrics):
            view = analysis.on(test, metric.name)
            for arm in view.setting.arms if view else ():
                assert view
                values, contrast = view.setting.values(arm), view.differences.get(arm)
                where = {"setting": entry.name, "arm": arm.name, "test_set": view.setting.split}
                row = where | {"metric": metric.name, "value": _mean(values)}
                row |= _contrast(contrast or Contrast()) | (
                    {} if contrast else {"outcome": "reference"}
                )
                spread = values.std(ddof=1) if len(values) > 1 else math.nan
                rows.append(row | {"value_sd": spread, "n": len(values)})
    return _frame(rows, SCORES)


def _test_sets(entry: SettingEntry) -> list[str]:
    return ["test", *(own.name for own in entry.test_sets)]


def standings(analyses: list[Analysis]) -> pd.DataFrame:
    rows = []
    for test in dict.fromkeys(n for own in analyses for n in _test_sets(own.setting.entry)):
        overall = None if "/" in test else across(analyses, test)
        for name, own in overall.standings.items() if overall else ():
            assert overall
            interval = own.contrast.interval
            ends = (interval.low, interval.high) if interval else (math.nan, math.nan)
            is_reference = name == overall.settings[0].reference.name
            rows.append(
                dict(zip(ACROSS, (name, test, own.rank, own.wins, own.losses), strict=True))
                | {"ahead": own.ahead, "behind": own.behind, "difference": own.contrast.mean}
                | {"difference_low": ends[0], "difference_high": ends[1], "p_holm": own.contrast.p}
                | {"outcome": "reference" if is_reference else own.contrast.outcome}
                | {"relative": overall.is_relative, "settings": len(overall.settings)}
                | {"data_sets": overall.data_sets}
            )
    return _frame(rows, ACROSS)


def cost(settings: list[SettingResults]) -> pd.DataFrame:
    rows = [
        {"setting": setting.name, "arm": arm.name}
        | {
            name: costs.typical(arm, name)
            for name in ("training_seconds", "flops", "prediction_flops")
        }
        | {"relative_time": costs.relative(setting, arm, "training_seconds")}
        | {"relative_flops": costs.relative(setting, arm, "flops")}
        for setting in settings
        for arm in setting.arms
        if any(run.training_seconds for run in arm.ok.values())
    ]
    return _frame(rows, COSTS)


def budgets(settings: list[SettingResults]) -> pd.DataFrame:
    rows = [
        dict(zip(BUDGETS, (setting.name, arm.name, trials, score), strict=True))
        for setting in settings
        for arm in setting.arms
        for trials, score in enumerate(costs.expected_best(setting, arm).tolist(), 1)
    ]
    return _frame(rows, BUDGETS)


def effects(analyses: list[Analysis]) -> pd.DataFrame:
    rows = [
        {
            "setting": analysis.setting.name,
            "effect": effect.name,
            "kind": "main" if len(effect.factors) == 1 else "interaction",
            "backgrounds": effect.backgrounds,
            **_contrast(effect.contrast),
            "metric": analysis.setting.metric.name,
            "split": analysis.setting.split,
        }
        for analysis in analyses
        for effect in analysis.effects
    ]
    return _frame(rows, [*EFFECTS, *_contrast(Contrast()), "metric", "split"])


def classes(settings: list[SettingResults]) -> pd.DataFrame:
    rows = [row for setting in settings for arm in setting.arms for row in _classes(setting, arm)]
    return _frame(rows, CLASSES)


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


def _value(record: Record, split: str, metric: str) -> float:
    return record.scores[split].values[metric] if split in record.scores else math.nan


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan


def _frame(rows: list[Row], first: list[str]) -> pd.DataFrame:
    columns = dict.fromkeys([*first, *(key for row in rows for key in row)])
    return pd.DataFrame(rows, columns=list(columns))
