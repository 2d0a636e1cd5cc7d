"""Reasons to doubt that tuning gave every arm a fair chance."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.report.wording import level, listing


@dataclass(frozen=True)
class Flag:
    kind: Literal["at_edge", "untuned", "saturated", "lost_trials"]
    arms: list[ArmResults]
    sentence: str


def flags(setting: SettingResults) -> list[Flag]:
    edges = {
        arm: [
            f"{key} = {level(tuned.chosen)} of {tuned.text}"
            for key, tuned in arm.entry.ranges.items()
            if tuned.at_edge
        ]
        for arm in setting.arms
    }
    at_edge = [arm for arm in setting.arms if edges[arm]]
    any_tuned = any(arm.entry.trials for arm in setting.arms)
    untuned = [arm for arm in setting.arms if any_tuned and arm.entry.runs and not arm.entry.trials]
    examples = setting.entry.sizes.get("validation", 0)
    saturated = [arm for arm in setting.arms if _is_saturated(arm, examples)]
    losing = [arm for arm in setting.arms if arm.lost_trials]
    found = [
        Flag(
            "at_edge",
            at_edge,
            "The best value lies at the edge of what was tried, so a wider range may do better: "
            + "; ".join(f"{arm.name} ({', '.join(edges[arm])})" for arm in at_edge)
            + ".",
        ),
        Flag(
            "untuned",
            untuned,
            f"Not tuned, unlike the other arms, and so at a disadvantage: {_names(untuned)}.",
        ),
        Flag(
            "saturated",
            saturated,
            f"Validation is too saturated to choose values for {_names(saturated)}: the best "
            "trials make almost no mistakes on it. Use more or harder validation data.",
        ),
        Flag(
            "lost_trials",
            losing,
            "Some tuning trials gave no score, which left fewer to choose from: "
            + "; ".join(f"{arm.name} ({_lost_trials(arm)})" for arm in losing)
            + ".",
        ),
    ]
    return [flag for flag in found if flag.arms]


def _is_saturated(arm: ArmResults, planned: int) -> bool:
    """Whether in most searches even the runner-up is within two examples, or half a point, of 1."""
    examples = min(arm.sizes("validation"), default=planned)
    bar = 1 - max(2 / max(examples, 1), 0.005) - 1e-6
    high = Counter(trial.seed for trial in arm.entry.trials if (trial.score or 0) >= bar)
    searches = len({trial.seed for trial in arm.entry.trials})
    return examples > 0 and 2 * sum(count > 1 for count in high.values()) > searches


def _lost_trials(arm: ArmResults) -> str:
    trials = len(arm.entry.trials)
    return ", ".join(f"{n} of {trials} {status}" for status, n in sorted(arm.lost_trials.items()))


def _names(arms: list[ArmResults]) -> str:
    return listing([arm.name for arm in arms])
