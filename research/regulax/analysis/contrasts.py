"""Comparisons between arms. Each is a weighted sum of arms' scores, taken within each seed."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.stats.intervals import ALPHA, Interval
from regulax.stats.marks import Marks, combined
from regulax.stats.paired import Contrast, Tally, adjusted, contrast
from regulax.store.record import Scores

Terms = dict[ArmResults, float]


@dataclass(frozen=True)
class Effect:
    """A factorial's main effect (one factor) or interaction (two)."""

    factors: tuple[str, ...]
    backgrounds: int  # the combinations of the other factors that it is averaged over
    contrast: Contrast

    @property
    def name(self) -> str:
        return " \N{MULTIPLICATION SIGN} ".join(self.factors)


def differences(setting: SettingResults) -> dict[ArmResults, Contrast]:
    """Every other arm minus the reference. Arms with the same runs are one comparison."""
    others = setting.arms[1:]
    distinct = {arm.runs or arm: arm for arm in others}
    found = adjusted([gain(setting, arm) for arm in distinct.values()])
    by_runs = dict(zip(distinct, found, strict=True))
    return {arm: by_runs[arm.runs or arm] for arm in others}


def gain(setting: SettingResults, arm: ArmResults) -> Contrast:
    return replace(estimate(setting, {arm: 1, setting.reference: -1}), incomplete=bool(arm.lost))


def effects(setting: SettingResults) -> list[Effect]:
    """Main effects and two-way interactions; nothing unless the arms form a factorial."""
    arms = [arm for arm in setting.arms if arm.entry.levels]
    if not all(isinstance(level, bool) for arm in arms for level in arm.entry.levels.values()):
        return []
    factors = list(dict.fromkeys(factor for arm in arms for factor in arm.entry.levels))
    incomplete = any(arm.lost for arm in arms)
    found = []
    for chosen in [*itertools.combinations(factors, 1), *itertools.combinations(factors, 2)]:
        if blocks := factorial_blocks(setting, chosen):
            own = replace(estimate(setting, effect_terms(blocks)), incomplete=incomplete)
            found.append(Effect(chosen, len(blocks), own))
    judged = adjusted([effect.contrast for effect in found])
    return [replace(effect, contrast=own) for effect, own in zip(found, judged, strict=True)]


def factorial_blocks(setting: SettingResults, factors: Sequence[str]) -> list[dict[tuple[bool, ...], ArmResults]]:
    """Sets of arms that differ in these factors alone, and hold every combination of them."""
    blocks: dict[frozenset[str], dict[tuple[bool, ...], ArmResults]] = defaultdict(dict)
    for arm in setting.arms:
        if arm.entry.levels and arm.scores(setting.split):
            on = frozenset(factor for factor, level in arm.entry.levels.items() if level)
            blocks[on.difference(factors)][tuple(factor in on for factor in factors)] = arm
    return [block for block in blocks.values() if len(block) == 2 ** len(factors)]


def effect_terms(blocks: list[dict[tuple[bool, ...], ArmResults]]) -> Terms:
    """Each arm's weight in the effect that those blocks hold."""
    return {
        arm: (-1) ** corner.count(False) / len(blocks)
        for block in blocks
        for corner, arm in block.items()
    }


def estimate(setting: SettingResults, terms: Terms) -> Contrast:
    """A weighted sum of arms, over the seeds in which all of them ended well."""
    scores = {arm: arm.scores(setting.split) for arm in terms}
    seeds = sorted(set.intersection(*(set(by_seed) for by_seed in scores.values())))
    if not seeds:
        return Contrast()
    runs = {arm: [scores[arm][seed] for seed in seeds] for arm in terms}
    values = np.sum([[terms[arm] * setting.score(run) for run in runs[arm]] for arm in terms], 0)
    if _cancels(terms, seeds):
        none = Interval(0.0, ()) if len(seeds) > 1 else None
        p = 1.0 if none else np.nan
        return Contrast(
            (0.0,) * len(seeds), 0.0, none, none, p_holm=p, joint_p_holm=p, identical=True
        )
    step = min(map(abs, terms.values())) / max(sum(own[0].class_counts) for own in runs.values())
    sets, limit = _example_sets(setting, terms, runs), sum(w for w in terms.values() if w > 0)
    found = contrast(values, sets, setting.scoring, step, limit, setting.entry.search == "shared")
    # Seeds alone would count each example of a group as evidence of its own.
    unsound = setting.has_too_few_classes or (bool(setting.entry.groups) and not sets)
    return replace(found, joint=None, thin=True) if unsound and found.seeds else found


def guessing(setting: SettingResults, arm: ArmResults) -> tuple[float, bool | None]:
    """What always naming the largest class scores, and whether the arm's runs clearly beat it."""
    runs = [setting.marks(scores) for scores in arm.scores(setting.split).values()]
    weights = np.concatenate([setting.scoring.weights(run.labels) for run in runs])
    chance = float(np.bincount(np.concatenate([run.labels for run in runs]), weights).max())
    chance /= len(runs)
    tally = Tally([replace(run, values=run.values - chance) for run in runs], setting.scoring)
    if tally.is_thin or setting.has_too_few_classes:
        return chance, None
    margin = tally.whole().margin(ALPHA / len(setting.arms))
    return chance, bool(setting.values(arm).mean() - margin > chance)


def _cancels(terms: Terms, seeds: list[int]) -> bool:
    totals: dict[str, float] = defaultdict(float)
    for (arm, weight), seed in itertools.product(terms.items(), seeds):
        totals[arm.records[seed].id] += weight
    return all(abs(total) < 1e-12 for total in totals.values())


def _example_sets(
    setting: SettingResults, terms: Terms, runs: dict[ArmResults, list[Scores]]
) -> list[list[Marks]]:
    """The terms summed over each set of examples; none unless all examples can be told apart."""
    sets: dict[tuple[str, ...], list[ArmResults]] = defaultdict(list)
    for arm, own in runs.items():
        sets[tuple(run.examples for run in own)].append(arm)
    groups = setting.entry.groups
    if not all(groups.keys() >= set(names) if groups else len(set(names)) == 1 for names in sets):
        return []
    return [
        [
            combined([(terms[arm], setting.marks(runs[arm][index])) for arm in arms])
            for index in range(len(names))
        ]
        for names, arms in sets.items()
    ]
