"""Every figure of a setting."""

import matplotlib.style

from regulax.analysis.contrasts import Analysis
from regulax.report.figures import comparisons, measures, predictions, training
from regulax.report.figures.sheet import STYLE, Picture

# In the order of the page. Each yields nothing where it has nothing to show.
_DRAWINGS = (
    comparisons.forests,
    comparisons.interactions,
    comparisons.sweeps,
    predictions.boundaries,
    training.curves,
    training.sensitivity,
    predictions.reliability,
    predictions.confusion,
    predictions.values,
    measures.measures,
)


def draw(analysis: Analysis, suffix: str = "") -> list[Picture]:
    # The user's own style would move panels out of their tiles. Only its font type is kept,
    # since some publishers ask for the slower 42.
    font_type = {"pdf.fonttype": matplotlib.rcParams["pdf.fonttype"]}
    with matplotlib.style.context(["default", STYLE, font_type]):
        return [
            sheet.finish(sheet.name + suffix)
            for drawing in _DRAWINGS
            for sheet in drawing(analysis)
        ]
