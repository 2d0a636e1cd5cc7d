"""Which arm, and which of its values, to advise."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from regulax.stats.intervals import ALPHA
from regulax.stats.marks import Marks, Scoring, combined
from regulax.stats.paired import Tally
from regulax.tuning.staged import Trial


def recommend(
    marks: Mapping[str, Sequence[Marks]], methods: Mapping[str, float], scoring: Scoring
) -> str | None:
    """The arm with the fewest methods of those that the best does not clearly beat.

    `marks` are those of validation examples that chose no values, a set for each replicate.
    """
    scores = {name: statistics.fmean(map(scoring.score, own)) for name, own in marks.items()}
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)

    def is_beaten(name: str) -> bool:
        pairs = zip(marks[best], marks[name], strict=True)
        noise = Tally([combined([(1, a), (-1, b)]) for a, b in pairs], scoring).whole()
        return scores[best] - scores[name] > noise.margin(2 * ALPHA)  # one-sided

    simplest_first = sorted(scores, key=lambda name: (methods[name], -scores[name]))
    return next(name for name in simplest_first if not is_beaten(name))


def typical(choices: Sequence[Trial]) -> Trial:
    """The choice that lies closest to the others. It is steadier than any one search's."""

    def places(trial: Trial) -> dict[str, Any]:
        # A recipe has no position in ranges, but it has methods or lacks them.
        return trial.point | {method.method_name(): 1 for method in trial.spec.regularizers}

    points = [places(trial) for trial in choices]
    table = np.array(
        [[point.get(key, 0) for key in sorted(set().union(*points))] for point in points]
    )
    return choices[int(abs(table[:, None] - table).sum((1, 2)).argmin())]
