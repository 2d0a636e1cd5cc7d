"""What a study will cost, from timing a little of each program."""

import itertools
import statistics
from dataclasses import dataclass, field

import numpy as np

from regulax.execution.column import Column
from regulax.execution.crew import Call, Crew
from regulax.execution.datasets import Datasets
from regulax.execution.job import Job
from regulax.execution.table import scored_parts
from regulax.stats.marks import Marks, scoring_for
from regulax.stats.paired import DISAGREEMENT, detectable

_TIMED_PROGRAMS = 12
_REPORT_SECONDS = 5


@dataclass(frozen=True)
class Estimate:
    """Early stopping, and a search that ends early, only make a study shorter than this."""

    runs: int
    left: int
    workers: int
    platform: str
    seconds: float
    problems: tuple[str, ...] = ()  # a line for each arm whose runs would fail
    detectable: dict[str, float] = field(default_factory=dict)  # by setting, as a fraction

    def __str__(self) -> str:
        amount, unit = next(
            (self.seconds / size, unit)
            for size, unit in ((3600, "h"), (60, "min"), (1, "s"))
            if self.seconds >= 1.5 * size or size == 1
        )
        done = f", of which {self.left} are left" if self.left < self.runs else ""
        workers = f"{self.workers} {self.platform.upper()} worker{'s' * (self.workers > 1)}"
        time = f"{amount:.1f}" if unit == "h" else f"{amount:.0f}"
        cost = f"Up to {self.runs} runs{done}: about {time} {unit} on {workers}, from a timing."
        return "\n".join(
            [cost, *itertools.starmap(_shown, self.detectable.items()), *self.problems]
        )


def _shown(setting: str, difference: float) -> str:
    if difference >= 1:
        return f"{setting} has too few independent examples to score: expect no verdict."
    return (
        f"{setting} can show differences of about {100 * difference:.2g} points or more, "
        f"if two arms disagree on {DISAGREEMENT:.0%} of the examples."
    )


def resolution(column: Column, datasets: Datasets, test: bool) -> float:
    """The least difference that the examples to be scored can show."""
    data = column.setting.data
    groups_of = datasets.load(data).groups_of
    parts = scored_parts(column, datasets, data, test)
    runs = [Marks(np.zeros(len(own)), own.labels, groups_of(own.rows)) for own in parts]
    comparisons = len(column.arms) - 1 + bool(column.brief.ingredients)
    return detectable(runs, scoring_for(runs, column.brief.scoring.balanced), max(comparisons, 1))


def seconds_for(packs: list[list[Job]], later: int, crew: Crew) -> float:
    """`later` more runs are not planned yet; each is taken to compile, and to be the slowest."""
    kinds: dict[tuple[object, ...], list[list[Job]]] = {}
    for pack in packs:
        kinds.setdefault(
            (pack[0].identity["program"], *pack[0].run.rhythm[:5], len(pack)), []
        ).append(pack)
    groups = list(kinds.values())
    timed = groups[:: -(-len(groups) // _TIMED_PROGRAMS) or 1]
    calls = [Call("time", group[0], group[0][0].identity["program"]) for group in timed]
    crew.perform(calls)
    if not calls:
        return _REPORT_SECONDS
    compiling = statistics.fmean(call.result[0] for call in calls)
    typical = statistics.fmean(call.result[1] for call in calls)
    known = {id(group): call.result[1] for group, call in zip(timed, calls, strict=True)}
    work = sum(compiling + len(group) * known.get(id(group), typical) for group in groups)
    work += later * (compiling + max(known.values()))
    return work / min(crew.size, len(packs) + later) + _REPORT_SECONDS
