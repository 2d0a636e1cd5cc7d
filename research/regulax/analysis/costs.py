"""What an arm costs to train, and what its search would have found with fewer trials."""

import math
import statistics
from collections import defaultdict

import numpy as np

from regulax.analysis.evidence import ArmResults, SettingResults


def typical(arm: ArmResults, field: str) -> float:
    """The median of a record's field over the arm's good runs."""
    values = [value for run in arm.ok.values() if (value := getattr(run, field))]
    return statistics.median(values) if values else math.nan


def relative(setting: SettingResults, arm: ArmResults, field: str) -> float:
    """A median of ratios within seeds, since whatever else a machine does slows single runs."""
    pairs = ((run, setting.reference.ok.get(seed)) for seed, run in arm.ok.items())
    values = (
        (getattr(own, field), getattr(other, field))
        for own, other in pairs
        if other and ("seconds" not in field or own.environment.form == other.environment.form)
    )
    ratios = [own / other for own, other in values if own and other]
    return statistics.median(ratios) if ratios else math.nan


def expected_best(setting: SettingResults, arm: ArmResults) -> np.ndarray:
    """For 1, 2, ... trials drawn from a search's, the mean of the best (Dodge et al. 2019).

    It is averaged over the arm's searches. A trial that was lost counts as the worst.
    """
    sign, searches = setting.scoring.sign, defaultdict(list)
    for trial in () if arm.entry.is_recipe else arm.entry.trials:
        searches[trial.seed].append(math.nan if trial.score is None else sign * trial.score)
    counts, curves = np.arange(1, max(map(len, searches.values()), default=0) + 1), []
    for scores in (own for own in searches.values() if not np.isnan(own).all()):
        ranked = np.sort(np.nan_to_num(scores, nan=np.nanmin(scores)))
        at_most = np.linspace(0, 1, len(ranked) + 1) ** counts[:, None]
        curves.append(sign * np.diff(at_most) @ ranked)
    return np.mean(curves, axis=0) if curves else np.zeros(0)
