"""How each arm does over all settings. The interval's units are data sets."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.stats.intervals import Interval, Noise
from regulax.stats.paired import Contrast, adjusted, allowance


@dataclass(frozen=True)
class Standing:
    rank: float  # the mean over settings; 1 is the best
    wins: int  # settings in which it is clearly better than the reference
    losses: int
    ahead: int  # those in which its mean is better at all
    behind: int
    contrast: Contrast  # `by_seed` has a difference for each data set


@dataclass(frozen=True)
class Across:
    settings: list[SettingResults]
    names: list[str]  # of the data sets, each after its first setting
    # Scores in a target's or a loss's own units are compared as shares of the reference's.
    is_relative: bool
    standings: dict[str, Standing]  # the reference comes first

    @property
    def data_sets(self) -> int:
        return len(self.names)


def across(
    analyses: list[Analysis], test_set: str = "test", metric: str | None = None
) -> Across | None:
    """Over the settings that have that score, and the arms that all of those have."""
    views = [view for own in analyses if (view := own.on(test_set, metric))]
    if len(views) < 2:
        return None
    settings = [view.setting for view in views]
    names = dict.fromkeys(arm.name for setting in settings for arm in setting.arms)
    rows = {name: [setting.named(name) for setting in settings] for name in names}
    arms = {
        name: [arm for arm in row if arm]
        for name, row in rows.items()
        if all(arm and len(s.values(arm)) for arm, s in zip(row, settings, strict=True))
    }
    if len(arms) < 2 or settings[0].reference.name not in arms:
        return None
    units, kinds = _data_sets(settings), {_kind(setting) for setting in settings}
    is_relative = not all(kind[0] for kind in kinds)
    by_setting = [
        ranks(setting, [row[n] for row in arms.values()]) for n, setting in enumerate(settings)
    ]
    scales = [abs(s.values(s.reference).mean()) if is_relative else 1 for s in settings]
    is_comparable, standings = len(kinds) == 1 and all(scales), {}
    for (name, row), rank in zip(arms.items(), np.mean(by_setting, 0).tolist(), strict=True):
        found = [view.differences.get(arm, _SAME) for view, arm in zip(views, row, strict=True)]
        outcomes, gains = [own.outcome for own in found], [own.sign * own.mean for own in found]
        standings[name] = Standing(
            rank,
            wins=outcomes.count("better"),
            losses=outcomes.count("worse"),
            ahead=sum(gain > 0 for gain in gains),
            behind=sum(gain < 0 for gain in gains),
            contrast=_mean(found, scales, units, settings[0].scoring.sign)
            if is_comparable
            else Contrast(),
        )
    contrasts = adjusted([own.contrast for own in standings.values()])
    judged = {
        n: replace(s, contrast=c) for (n, s), c in zip(standings.items(), contrasts, strict=True)
    }
    return Across(
        settings, [settings[unit].name for unit in sorted(set(units))], is_relative, judged
    )


_SAME = Contrast((0.0,), 0.0, identical=True)


def ranks(setting: SettingResults, arms: list[ArmResults]) -> list[float]:
    """From 1 for the best. Arms that tie share their ranks."""
    merits = np.array(
        [float(f"{setting.scoring.sign * setting.values(a).mean():.12g}") for a in arms]
    )
    return [float((merits > own).sum() + ((merits == own).sum() + 1) / 2) for own in merits]


def _kind(setting: SettingResults) -> tuple[bool, bool]:
    """Differences can be averaged among metrics of one kind."""
    metric = setting.metric
    return metric.is_fraction or metric.chance is not None, metric.higher_is_better


def _data_sets(settings: list[SettingResults]) -> list[int]:
    """Settings with one source or the same examples count as one, whatever their models."""
    units: list[int] = []
    for setting in settings:
        source, fingerprint = setting.entry.data.get("args", [None])[0], setting.entry.fingerprint
        same = (
            unit
            for unit, other in zip(units, settings, strict=False)
            if other.entry.fingerprint == fingerprint
            or (isinstance(source, str) and other.entry.data.get("args") == [source])
        )
        units.append(next(same, len(units)))
    return units


def _mean(found: list[Contrast], scales: list[float], units: list[int], sign: int) -> Contrast:
    means, variances = defaultdict(list), []
    for own, scale, unit in zip(found, scales, units, strict=True):
        means[unit].append(own.mean / scale)
        noises = own.interval.noises if own.interval else ()
        variances.append(sum(noise.variance for noise in noises) / scale**2)
    values = [*map(statistics.fmean, means.values())]
    result = Contrast(
        tuple(values),
        statistics.fmean(values),
        identical=all(own.identical for own in found),
        incomplete=any(own.incomplete for own in found),
        sign=sign,
    )
    if len(values) < 2 or result.identical or not all(map(math.isfinite, values)):
        return result
    # A few data sets may agree by chance, but not more closely than each is measured.
    within = sum(v / units.count(unit) for v, unit in zip(variances, units, strict=True)) / len(
        values
    )
    variance = max(statistics.variance(values), within, 1e-60) / len(values)
    bias = statistics.fmean(own.bias / scale for own, scale in zip(found, scales, strict=True))
    interval = Interval(result.mean, (Noise(variance, len(values) - 1), *allowance(bias)))
    return replace(result, seeds=interval, joint=interval)
