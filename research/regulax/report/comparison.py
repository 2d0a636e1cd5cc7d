"""A study against an earlier table: what differed, and whether the scores did."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.config.forms import written
from regulax.errors import InputError
from regulax.report.formats.escape import printable
from regulax.report.results import Results
from regulax.report.wording import Units, listing
from regulax.stats.intervals import ALPHA, Interval, holm, pooled_noise, seed_noise
from regulax.wording import counted

_LEGEND = (
    "Identical: every shared seed has the same loss, and the same examples right. Different: the "
    "scores are further apart than seeds explain (Student's t, Holm-adjusted), or a seed was lost "
    "on one side only."
)
_PAIRS = 3
_POINTS = Units(2)


@dataclass(frozen=True)
class Match:
    """One arm in both tables. Means are of the earlier table's metric."""

    setting: str
    arm: str
    outcome: str
    here: float = math.nan
    there: float = math.nan
    interval: Interval | None = None
    units: Units = _POINTS


@dataclass(frozen=True)
class Comparison:
    differences: list[str]  # in data, settings and environment
    matches: list[Match]

    @property
    def table(self) -> pd.DataFrame:
        """A row per setting and arm, with its `outcome`."""
        return pd.DataFrame([vars(match) for match in self.matches]).drop(
            columns=["interval", "units"]
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("\nData, settings and environment", "bold")
        for line in self.differences or ["No difference."]:
            yield Text(printable(f"- {line}"))
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        table.add_column("Arm", overflow="fold")
        for heading in ("Here", "There", "Diff.", "95% seeds"):
            table.add_column(heading, justify="right", no_wrap=True)
        table.add_column("Outcome")
        named = len({match.setting for match in self.matches}) > 1
        for m in self.matches:
            name = printable(f"{m.setting}: {m.arm}" if named else m.arm)
            change = m.interval.mean if m.interval else m.here - m.there
            cells = (m.units.number(m.here), m.units.number(m.there), m.units.signed(change))
            row = map(Text, (name, *cells, m.units.bounds(m.interval), m.outcome))
            table.add_row(*row, style="bold red" if m.outcome == "different" else None)
        yield table
        yield Text(_LEGEND, "dim")


def compare(here: Results, there: Results) -> Comparison:
    """What differs between two tables, and whether their scores do.

    Args:
        here, there: The later and the earlier results. Settings and arms are matched by name, but
            two tables of one setting each match anyway.
    """
    if here.manifest.tested != there.manifest.tested:
        raise InputError("One table scores test data and the other, with --no-test, does not.")
    ours, theirs = ({a.setting.name: a.setting for a in r.analyses} for r in (here, there))
    if len(ours) == len(theirs) == 1:
        theirs = dict(zip(ours, theirs.values(), strict=True))
    differences = list(_differing("", _environment(here), _environment(there)))
    matches = []
    for name in {**ours, **theirs}:
        arms = [{a.name: a for a in s[name].arms} if name in s else {} for s in (ours, theirs)]
        if all(arms):
            prefix = f"{name}: " * (len(ours) > 1)
            differences += _in_setting(prefix, ours[name], theirs[name])
            if theirs[name].metric not in ours[name].metrics:  # so use one that both have
                usual = theirs[name].entry.but(metric=theirs[name].usual)
                theirs[name] = replace(theirs[name], entry=usual)
        for arm in {**arms[0], **arms[1]}:
            if arm in arms[0] and arm in arms[1]:
                matches.append(_match(name, theirs[name], arms[0][arm], arms[1][arm]))
            else:
                matches.append(Match(name, arm, "only here" if arm in arms[0] else "only there"))
    adjusted = holm([match.interval.p if match.interval else math.nan for match in matches])
    return Comparison(
        differences,
        [
            replace(match, outcome="different") if p < ALPHA else match
            for match, p in zip(matches, adjusted, strict=True)
        ],
    )


def _match(name: str, setting: SettingResults, here: ArmResults, there: ArmResults) -> Match:
    ours, theirs = setting.values(here), setting.values(there)
    means = [float(np.mean(values)) if len(values) else math.nan for values in (ours, theirs)]
    shared = sorted(here.records.keys() & there.records.keys())

    def outcomes(arm: ArmResults) -> list[Any]:
        scores = [arm.scores(setting.split).get(seed) for seed in shared]
        return [own and (own.loss, own.marks[setting.usual.name]) for own in scores]

    interval, units = None, _POINTS if setting.metric.is_fraction else Units.of(setting)
    if any((seed in here.lost) != (seed in there.lost) for seed in shared):
        outcome = "different"
    elif any(outcomes(here)) and outcomes(here) == outcomes(there):
        outcome = "identical"
        good = [scores for seed, scores in here.scores(setting.split).items() if seed in shared]
        means = [float(np.mean([scores.values[setting.metric.name] for scores in good]))] * 2
    elif not len(ours) or not len(theirs) or len(ours) + len(theirs) < 3:
        outcome = "too few runs"
    else:
        outcome, interval = "within seed noise", _difference(setting, here, there)
    return Match(name, here.name, outcome, means[0], means[1], interval, units)


def _difference(setting: SettingResults, here: ArmResults, there: ArmResults) -> Interval:
    """Paired where it can be: a shared seed has the same split and initial weights."""
    ours, theirs = here.scores(setting.split), there.scores(setting.split)
    step = setting.scoring.grain / max(scores.count for scores in theirs.values())
    if len(shared := sorted(ours.keys() & theirs.keys())) >= _PAIRS:
        metric = setting.metric.name
        changes = np.array([ours[s].values[metric] - theirs[s].values[metric] for s in shared])
        return Interval(float(changes.mean()), (seed_noise(changes, step),))
    first, second = setting.values(here), setting.values(there)
    return Interval(float(first.mean() - second.mean()), (pooled_noise(first, second, step),))


def _environment(results: Results) -> dict[str, str]:
    """Runs of one table can come from several machines."""
    found: dict[str, set[str]] = {}
    for analysis in results.analyses:
        for record in (r for arm in analysis.setting.arms for r in arm.records.values()):
            facts = record.environment.model_dump()
            for name, value in {**facts.pop("versions"), **facts}.items():
                found.setdefault(name, set()).add(str(value))
    manifest = results.manifest
    study = {"seeds": listing([*map(str, manifest.seeds)]), "refit": str(manifest.refit)}
    return {name: listing(sorted(values)) for name, values in found.items()} | study


def _in_setting(prefix: str, here: SettingResults, there: SettingResults) -> list[str]:
    facts = [
        {"data": written(own.entry.data), "metric": own.metric.key}
        | own.entry.model_dump(include={"fingerprint", "classes", "sizes"})
        for own in (here, there)
    ]
    arms: dict[str, list[str]] = {}
    earlier = {arm.name: arm for arm in there.arms}
    for arm in here.arms:
        if arm.records and arm.name in earlier and earlier[arm.name].records:
            forms = [next(iter(a.records.values())).settings for a in (arm, earlier[arm.name])]
            settings = [
                {n: [*map(written, f)] if type(f) is list else written(f) for n, f in own.items()}
                for own in forms
            ]
            for line in _differing("", *settings):
                arms.setdefault(line, []).append(arm.name)
    lines = list(_differing(prefix, *facts))
    for line, names in arms.items():
        if prefix + line not in lines:
            where = listing(names) if len(names) < 4 else counted(len(names), "arm")
            lines.append(f"{prefix}{where}: {line}")
    return lines


def _differing(prefix: str, here: dict[str, Any], there: dict[str, Any]) -> Iterator[str]:
    for name in {**here, **there}:
        if here.get(name) != there.get(name):
            ours, theirs = _shown(here.get(name)), _shown(there.get(name))
            yield f"{prefix}{name} is {ours} here, and {theirs} there."


def _shown(value: Any) -> str:
    return (listing(value, most=20) or "none") if isinstance(value, list) else str(value)
