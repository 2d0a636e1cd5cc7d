"""Comparisons between arms. Each is a weighted sum of arms' scores, taken within each seed."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regulax.report.evidence import Arm, Setting
from regulax.report.intervals import (
    ALPHA,
    Interval,
    Noise,
    example_noise,
    example_weights,
    holm,
    seed_noise,
)
from regulax.store.record import Scores

Outcome = Literal["better", "worse", "unclear", "identical", "incomplete", "unknown"]
Terms = dict[Arm, float]


@dataclass(frozen=True)
class Contrast:
    """A difference in the setting's metric. What cannot be estimated is NaN or None."""

    by_seed: tuple[float, ...] = ()
    mean: float = math.nan
    seeds: Interval | None = None  # over seeds, on these examples
    joint: Interval | None = None  # over seeds and examples
    p_holm: float = math.nan
    joint_p_holm: float = math.nan
    identical: bool = False  # the terms are the very same runs
    incomplete: bool = False  # runs were lost, and the survivors may flatter the arm

    @property
    def outcome(self) -> Outcome:
        if self.identical:
            return "identical"
        if self.incomplete:
            return "incomplete"
        if self.seeds is None:
            return "unknown"
        if (self.joint_p_holm if self.joint else self.p_holm) >= ALPHA:
            return "unclear"
        return "better" if self.mean > 0 else "worse"


@dataclass(frozen=True)
class Effect:
    """A factorial's main effect (one factor) or interaction (two)."""

    factors: tuple[str, ...]
    backgrounds: int  # the combinations of the other factors that it is averaged over
    contrast: Contrast

    @property
    def name(self) -> str:
        return " \N{MULTIPLICATION SIGN} ".join(self.factors)


def differences(setting: Setting) -> dict[Arm, Contrast]:
    """Every other arm minus the reference."""
    reference, *others = setting.arms
    contrasts = [
        replace(estimate(setting, {arm: 1, reference: -1}), incomplete=bool(arm.lost))
        for arm in others
    ]
    return dict(zip(others, _adjusted(contrasts), strict=True))


def effects(setting: Setting) -> list[Effect]:
    """Main effects and two-way interactions; nothing unless the arms form a factorial."""
    arms = [arm for arm in setting.arms if arm.entry.levels]
    if not all(isinstance(level, bool) for arm in arms for level in arm.entry.levels.values()):
        return []
    factors = list(dict.fromkeys(factor for arm in arms for factor in arm.entry.levels))
    incomplete = any(arm.lost for arm in arms)
    found = []
    for chosen in [*itertools.combinations(factors, 1), *itertools.combinations(factors, 2)]:
        if blocks := factorial_blocks(setting, chosen):
            contrast = replace(estimate(setting, effect_terms(blocks)), incomplete=incomplete)
            found.append(Effect(chosen, len(blocks), contrast))
    adjusted = _adjusted([effect.contrast for effect in found])
    return [replace(effect, contrast=c) for effect, c in zip(found, adjusted, strict=True)]


def factorial_blocks(setting: Setting, factors: Sequence[str]) -> list[dict[tuple[bool, ...], Arm]]:
    """Sets of arms that differ in these factors alone, and hold every combination of them."""
    blocks: dict[frozenset[str], dict[tuple[bool, ...], Arm]] = defaultdict(dict)
    for arm in setting.arms:
        if arm.entry.levels and arm.scores(setting.split):
            on = frozenset(factor for factor, level in arm.entry.levels.items() if level)
            blocks[on.difference(factors)][tuple(factor in on for factor in factors)] = arm
    return [block for block in blocks.values() if len(block) == 2 ** len(factors)]


def effect_terms(blocks: list[dict[tuple[bool, ...], Arm]]) -> Terms:
    """Each arm's weight in the effect that those blocks hold."""
    return {
        arm: (-1) ** corner.count(False) / len(blocks)
        for block in blocks
        for corner, arm in block.items()
    }


def estimate(setting: Setting, terms: Terms) -> Contrast:
    """A weighted sum of arms, over the seeds in which all of them ended well."""
    scores = {arm: arm.scores(setting.split) for arm in terms}
    seeds = sorted(set.intersection(*(set(by_seed) for by_seed in scores.values())))
    if not seeds:
        return Contrast()
    runs = {arm: [scores[arm][seed] for seed in seeds] for arm in terms}
    values = np.sum(
        [[terms[arm] * getattr(run, setting.entry.metric) for run in runs[arm]] for arm in terms],
        axis=0,
    )
    mean = float(values.mean()) if abs(values.mean()) > 1e-12 else 0.0
    contrast = Contrast(tuple(values.tolist()), mean, identical=_cancels(terms, seeds))
    if len(seeds) < 2:
        return contrast
    if contrast.identical:
        return replace(contrast, seeds=Interval(0.0, ()), joint=Interval(0.0, ()))
    examples = max(sum(own[0].class_counts) for own in runs.values())
    noise = seed_noise(values, step=min(map(abs, terms.values())) / examples)
    others = _example_noises(setting, terms, runs)
    joint = Interval(mean, (noise, *others)) if others else None
    return replace(contrast, seeds=Interval(mean, (noise,)), joint=joint)


def guessing(setting: Setting, arm: Arm) -> tuple[float, bool]:
    """What always naming the largest class scores, and whether the arm's runs clearly beat it."""
    chances, margins = [], []
    for scores in arm.scores(setting.split).values():
        counts = [count for count in scores.class_counts if count]
        chances.append(1 / len(counts) if setting.balanced else max(counts) / sum(counts))
        weights = example_weights(counts, setting.balanced)
        # Rebuilt from the counts where no bits were kept: only groups need their order.
        right = np.concatenate(
            [
                np.arange(n) < k
                for n, k in zip(scores.class_counts, scores.class_correct, strict=True)
            ]
        )
        groups = _groups(setting) if _is_grouped_like(setting, scores) else None
        noise = example_noise((scores.correct if groups else right)[None], weights, groups)
        margins.append(noise.margin(ALPHA / len(setting.arms)) if noise else math.inf)
    # However the runs are correlated, the margin of their mean is at most their mean margin.
    chance = float(np.mean(chances))
    return chance, bool(setting.values(arm).mean() - np.mean(margins) > chance)


def _cancels(terms: Terms, seeds: list[int]) -> bool:
    totals: dict[str, float] = defaultdict(float)
    for (arm, weight), seed in itertools.product(terms.items(), seeds):
        totals[arm.records[seed].id] += weight
    return all(abs(total) < 1e-12 for total in totals.values())


def _example_noises(setting: Setting, terms: Terms, runs: dict[Arm, list[Scores]]) -> list[Noise]:
    """One per set of examples; none if any set changes with the seed, or has unknown groups."""
    sets: dict[str, list[Arm]] = defaultdict(list)
    for arm, own in runs.items():
        if not all(
            run.correct_bits and run.examples and run.examples == own[0].examples for run in own
        ):
            return []
        if _groups(setting) and not _is_grouped_like(setting, own[0]):
            return []
        sets[own[0].examples].append(arm)
    noises = []
    for arms in sets.values():
        outcomes = sum(terms[arm] * np.array([run.correct for run in runs[arm]]) for arm in arms)
        weights = example_weights(runs[arms[0]][0].class_counts, setting.balanced)
        noise = example_noise(np.asarray(outcomes, float), weights, _groups(setting))
        if noise is None:
            return []
        noises.append(noise)
    return noises


def _groups(setting: Setting) -> list[int] | None:
    return setting.entry.test_groups if setting.split == "test" else None


def _is_grouped_like(setting: Setting, scores: Scores) -> bool:
    """Whether the setting's groups describe these examples: those of an arm that keeps its data."""
    plain_first = sorted(setting.arms, key=lambda arm: bool(arm.entry.changes))
    own = next(run for arm in plain_first for run in arm.scores(setting.split).values())
    return (
        bool(scores.correct_bits)
        and scores.examples == own.examples
        and sum(scores.class_counts) == len(_groups(setting) or ())
    )


def _adjusted(contrasts: list[Contrast]) -> list[Contrast]:
    plain = holm([c.seeds.p if c.seeds else math.nan for c in contrasts])
    joint = holm([c.joint.p if c.joint else math.nan for c in contrasts])
    return [
        replace(contrast, p_holm=p, joint_p_holm=joint_p)
        for contrast, p, joint_p in zip(contrasts, plain, joint, strict=True)
    ]
