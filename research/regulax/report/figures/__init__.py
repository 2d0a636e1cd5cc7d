"""Every figure of a study."""

import gc
from collections.abc import Iterable, Iterator

import matplotlib.style

from regulax.analysis.contrasts import Analysis
from regulax.report.figures import comparisons, measures, overview, predictions, training
from regulax.report.figures.sheet import STYLE, Picture, Sheet

# In the order of the page. Each yields nothing where it has nothing to show.
_DRAWINGS = (
    comparisons.forests,
    comparisons.interactions,
    comparisons.sweeps,
    overview.severities,
    predictions.boundaries,
    training.curves,
    training.sensitivity,
    overview.budgets,
    predictions.reliability,
    predictions.confusion,
    predictions.values,
    measures.measures,
)


def draw(analysis: Analysis, suffix: str = "") -> list[Picture]:
    return _finished((sheet for drawing in _DRAWINGS for sheet in drawing(analysis)), suffix)


def draw_across(analyses: list[Analysis]) -> list[Picture]:
    return _finished(overview.standings(analyses))


def _finished(sheets: Iterable[Sheet], suffix: str = "") -> list[Picture]:
    # The user's own style would move panels out of their tiles.
    with matplotlib.style.context(["default", STYLE]):
        pictures = (sheet.finish(sheet.name + suffix) for sheet in sheets)
        return [*iter(lambda: _next_uncollected(pictures), None)]


def _next_uncollected(pictures: Iterator[Picture]) -> Picture | None:
    """A figure's many objects all live until it is done, so collecting earlier would free none."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        return next(pictures, None)
    finally:
        if was_on:
            gc.enable()
