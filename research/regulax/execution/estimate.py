"""What a study will cost, from timing a little of each program."""

import statistics
from dataclasses import dataclass, field

import numpy as np

from regulax.data.examples import strata_of
from regulax.execution.jobs import Job
from regulax.execution.packs import by_kind
from regulax.execution.pool import Call, WorkerPool
from regulax.execution.setting_plan import SettingPlan
from regulax.execution.worker import Worker
from regulax.stats.marks import Marks, scoring_for
from regulax.stats.paired import DISAGREEMENT, detectable

_TIMED_PROGRAMS = 12
_REPORT_SECONDS = 5


@dataclass(frozen=True)
class Estimate:
    """A study's cost at most: early stopping, or a search that ends early, makes it shorter."""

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
        workers = f"{self.workers} {self.platform.upper()} worker{'s' if self.workers > 1 else ''}"
        time = f"{amount:.1f}" if unit == "h" else f"{amount:.0f}"
        cost = f"Up to {self.runs} runs{done}: about {time} {unit} on {workers}, from a timing."
        shown = (_shown(setting, difference) for setting, difference in self.detectable.items())
        return "\n".join([cost, *shown, *self.problems])


def _shown(setting: str, difference: float) -> str:
    if difference >= 1:
        return f"{setting} has too few independent examples to score: expect no verdict."
    return (
        f"{setting} can show differences of about {100 * difference:.2g} points or more, "
        f"if two arms disagree on {DISAGREEMENT:.0%} of the examples."
    )


def resolution(plan: SettingPlan, test: bool) -> float:
    """The least difference that the examples to be scored can show."""
    data = plan.setting.data
    groups_of = plan.datasets.load(data).groups_of
    parts = plan.scored_parts(data, test)
    runs = [
        Marks(np.zeros(len(part)), strata_of(part.labels), groups_of(part.rows)) for part in parts
    ]
    comparisons = len(plan.arms) - 1 + bool(plan.space.ingredients)
    return detectable(runs, scoring_for(runs, plan.metric_entry.scoring), max(comparisons, 1))


def seconds_for(packs: list[list[Job]], later: int, pool: WorkerPool) -> float:
    """The time for those packs, and for `later` runs that each compile and are the slowest."""
    if not (groups := by_kind(packs)):
        return _REPORT_SECONDS
    timed = groups[:: -(-len(groups) // _TIMED_PROGRAMS)]
    firsts = [group[0] for group in timed]
    timings = pool.map([Call(Worker.time, pack, pack[0].program) for pack in firsts])
    compiling, typical = map(statistics.fmean, zip(*timings, strict=True))
    known = {id(group): seconds for group, (_, seconds) in zip(timed, timings, strict=True)}
    work = sum(compiling + len(group) * known.get(id(group), typical) for group in groups)
    work += later * (compiling + max(known.values()))
    return work / min(pool.size, len(packs) + later) + _REPORT_SECONDS
