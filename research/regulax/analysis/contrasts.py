"""Comparisons between arms. Each is a weighted sum of arms' scores, taken within each seed."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.stats.intervals import ALPHA, Interval, Noise
from regulax.stats.marks import Marks, combined
from regulax.stats.paired import Contrast, Tally, adjusted, contrast
from regulax.store.record import Scores

Terms = dict[ArmResults, float]
Block = dict[tuple[bool, ...], ArmResults]  # by which of some factors are on
Flag = Literal["at_edge", "untuned", "saturated", "lost_trials"]


@dataclass(frozen=True)
class Effect:
    """A factorial's main effect (one factor) or interaction (two)."""

    factors: tuple[str, ...]
    backgrounds: int  # the combinations of the other factors that it is averaged over
    contrast: Contrast

    @property
    def name(self) -> str:
        return " \N{MULTIPLICATION SIGN} ".join(self.factors)


@dataclass(frozen=True)
class Analysis:
    """Everything that is computed about one setting, once, for all tables, words and figures."""

    setting: SettingResults
    differences: dict[ArmResults, Contrast]  # every arm but the reference, minus the reference
    effects: list[Effect]
    flags: dict[Flag, list[ArmResults]]  # reasons to doubt that tuning was fair to those arms
    headline: Contrast | None  # with folds, what following the recommendation gains
    yardsticks: dict[ArmResults, Contrast]  # each, minus the net that is advised
    _views: dict[tuple[str, str], "Analysis | None"] = field(default_factory=dict)

    def on(self, test_set: str, metric: str | None = None) -> "Analysis | None":
        """The arms' differences by another test set or metric. Each has its own Holm adjustment."""
        own = self.setting.metric.name
        if (key := (test_set, metric or own)) == ("test", own):
            return self
        if key not in self._views:
            view = self.setting.on(*key)
            self._views[key] = (
                Analysis(view, _differences(view), [], {}, None, {}) if view else None
            )
        return self._views[key]


def _gain(setting: SettingResults, arm: ArmResults) -> Contrast:
    return replace(estimate(setting, {arm: 1, setting.reference: -1}), incomplete=bool(arm.lost))


def _differences(setting: SettingResults) -> dict[ArmResults, Contrast]:
    # Arms with the same runs are one comparison.
    distinct = {arm.runs or arm: arm for arm in setting.arms[1:]}
    judged = adjusted([_gain(setting, arm) for arm in distinct.values()])
    by_runs = dict(zip(distinct, judged, strict=True))
    return {arm: by_runs[arm.runs or arm] for arm in setting.arms[1:]}


def analyse(setting: SettingResults) -> Analysis:
    differences = _differences(setting)
    headline = adjusted([_gain(setting, setting.procedure)])[0] if setting.procedure else None
    net = setting.advised
    leads = adjusted([estimate(setting, {own: 1, net: -1}) for own in setting.yardsticks])
    yardsticks = dict(zip(setting.yardsticks, leads, strict=True))
    return Analysis(setting, differences, effects(setting), flags(setting), headline, yardsticks)


def flags(setting: SettingResults) -> dict[Flag, list[ArmResults]]:
    def is_saturated(arm: ArmResults) -> bool:
        """In most searches, even the runner-up is within two examples, or half a point, of 1."""
        examples = min(arm.sizes("validation"), default=setting.entry.sizes.get("validation", 0))
        bar = 1 - max(2 / max(examples, 1), 0.005) - 1e-6
        high = Counter(trial.seed for trial in arm.entry.trials if (trial.score or 0) >= bar)
        searches = len({trial.seed for trial in arm.entry.trials})
        return examples > 0 and 2 * sum(count > 1 for count in high.values()) > searches

    arms, has_ceiling = setting.arms, setting.metric.is_fraction and setting.metric.higher_is_better
    any_tuned = any(arm.entry.trials for arm in arms)
    by_flag: dict[Flag, list[ArmResults]] = {
        "at_edge": [arm for arm in arms if any(r.at_edge for r in arm.entry.ranges.values())],
        "untuned": [arm for arm in arms if any_tuned and arm.entry.runs and not arm.entry.trials],
        "saturated": [arm for arm in arms if has_ceiling and is_saturated(arm)],
        "lost_trials": [arm for arm in arms if arm.lost_trials],
    }
    return {flag: flagged for flag, flagged in by_flag.items() if flagged}


def effects(setting: SettingResults) -> list[Effect]:
    """Main effects and two-way interactions; nothing unless the arms form a factorial."""
    arms = [arm for arm in setting.arms if arm.entry.levels]
    if not all(isinstance(level, bool) for arm in arms for level in arm.entry.levels.values()):
        return []
    factors = list(dict.fromkeys(factor for arm in arms for factor in arm.entry.levels))
    incomplete = any(arm.lost for arm in arms)
    raw = []
    for chosen in [*itertools.combinations(factors, 1), *itertools.combinations(factors, 2)]:
        if blocks := factorial_blocks(setting, chosen):
            size = replace(estimate(setting, effect_terms(blocks)), incomplete=incomplete)
            raw.append(Effect(chosen, len(blocks), size))
    judged = adjusted([effect.contrast for effect in raw])
    return [replace(effect, contrast=size) for effect, size in zip(raw, judged, strict=True)]


def factorial_blocks(setting: SettingResults, factors: Sequence[str]) -> list[Block]:
    """Sets of arms that differ in these factors alone, and hold every combination of them."""
    blocks: dict[frozenset[str], Block] = defaultdict(dict)
    for arm in setting.arms:
        if arm.entry.levels and arm.scores(setting.split):
            on = frozenset(factor for factor, level in arm.entry.levels.items() if level)
            blocks[on.difference(factors)][tuple(factor in on for factor in factors)] = arm
    return [block for block in blocks.values() if len(block) == 2 ** len(factors)]


def effect_terms(blocks: list[Block]) -> Terms:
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
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for (arm, weight), seed in itertools.product(terms.items(), seeds):
        totals[arm.records[seed].id, scores[arm][seed].examples] += weight
    if all(abs(total) < 1e-12 for total in totals.values()):
        none = Interval(0.0, ()) if len(seeds) > 1 else None
        p, zeros = 1.0 if none else np.nan, (0.0,) * len(seeds)
        return Contrast(
            zeros,
            0.0,
            none,
            none,
            p_holm=p,
            joint_p_holm=p,
            identical=True,
            sign=setting.scoring.sign,
        )
    if not np.isfinite(values).all():  # as an AUC is not, on a test set of one class
        return Contrast()
    step = min(map(abs, terms.values())) / max(by_seed[0].count for by_seed in runs.values())
    limit = sum(w for w in terms.values() if w > 0) if setting.metric.is_fraction else math.inf
    is_marked = all(setting.metric.name in run.marks for own in runs.values() for run in own)
    sets, scoring = _example_sets(setting, terms, runs) if is_marked else [], setting.scoring
    shared = setting.entry.search == "shared"
    # Every score may be raised by anything up to its bias, so two biases need not cancel.
    name = setting.metric.name
    biases = np.array([terms[a] * np.mean([r.biases.get(name, 0) for r in runs[a]]) for a in terms])
    bias = float(max(biases.clip(min=0).sum(), -biases.clip(max=0).sum()))
    result = contrast(values, sets, scoring, step * scoring.grain, limit, shared, bias)
    # Seeds alone would count each example of a group as evidence of its own.
    unsound = setting.has_too_few_classes or (
        (bool(setting.entry.groups) or not is_marked) and not sets
    )
    return replace(result, joint=None, thin=True) if unsound and result.seeds else result


def guessing(setting: SettingResults, arm: ArmResults) -> tuple[float, bool | None]:
    """What the best constant guess scores, and whether the arm's runs clearly beat it."""
    metric, scored = setting.guessed_metric, arm.scores(setting.split).values()
    if metric is None or any(metric.name not in scores.marks for scores in scored):
        return math.nan, None
    scoring = setting.scoring if metric == setting.metric else metric.scoring
    runs = [setting.marks(scores, metric) for scores in scored]
    if (chance := metric.chance) is None:
        weights = np.concatenate([scoring.weights(run.labels) for run in runs])
        chance = float(np.bincount(np.concatenate([run.labels for run in runs]), weights).max())
        chance /= len(runs)
    if not all(np.isfinite(run.values).all() for run in runs):
        return chance, None
    tally = Tally([replace(run, values=run.values - chance) for run in runs], scoring)
    if tally.is_thin or setting.has_too_few_classes:
        return chance, None
    # Folds differ by their examples, which are counted already. With few seeds, a t quantile would
    # doubt every good arm.
    spread = 0.0 if setting.entry.folds else np.var([scoring.merit([run]) for run in runs])
    noises = tally.whole(), Noise(float(spread) / max(len(runs) - 1, 1), math.inf)
    margin = Interval(0, noises).margin(ALPHA / len(setting.arms))
    return chance, scoring.merit(runs) - margin > chance


def _example_sets(
    setting: SettingResults, terms: Terms, runs: dict[ArmResults, list[Scores]]
) -> list[list[Marks]]:
    """The terms summed over each set of examples; none unless all examples can be told apart."""
    sets: dict[tuple[str, ...], list[ArmResults]] = defaultdict(list)
    for arm, scores in runs.items():
        sets[tuple(run.examples for run in scores)].append(arm)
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
