"""The atlas's three studies as one grid of methods and settings, and its figure."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from tables import read

from regulax.analysis import costs
from regulax.report.figures.sheet import DPI, GREY, INK, STYLE
from regulax.report.wording import Units
from regulax.stats.intervals import ALPHA

KINDS = {
    "tables": "A table (Adult, balanced accuracy)",
    "images": "Small images (CIFAR-10)",
    "photos": "Photos on DINOv2 (15-Scene)",
}
METHODS = [
    *("dropout", "l1", "l2", "weight_decay", "early_stopping", "batch_norm", "label_smoothing"),
    *("early_learning", "sam", "mixup", "input_noise", "flip", "affine"),
]
_DARKEST = 10  # points


def analyses(kind):
    return read(f"atlas-{kind}").analyses


def contrasts(kind, method):
    """Against the baseline in each setting, or none if the method was not tried there."""
    arms = ((own, own.setting.named(method)) for own in analyses(kind))
    return [own.differences[arm] for own, arm in arms if arm]


def cost(kind, method):
    """The median over the settings, as a multiple of the baseline's."""
    settings = [own.setting for own in analyses(kind)]
    if not settings[0].named(method):
        return None
    return np.median(
        [costs.relative(own, own.named(method), "training_seconds") for own in settings]
    )


def cell(contrast):
    text = f"{Units().signed(contrast.mean)} {Units().bounds(contrast.interval)}"
    return f"**{text}**" if is_clear(contrast) else text


def validation_gain(kind, method):
    """In points, over all settings and seeds. Unlike a test score, it may guide a default."""

    def score(setting, arm):
        return np.mean([run.selection.values[setting.metric.name] for run in arm.ok.values()])

    settings = [own.setting for own in analyses(kind)]
    return 100 * np.mean([score(s, s.named(method)) - score(s, s.reference) for s in settings])


def baseline(analysis):
    return 100 * analysis.setting.values(analysis.setting.reference).mean()


def is_clear(contrast):
    return contrast.outcome in ("better", "worse")


@matplotlib.rc_context(STYLE)
def draw(path):
    figure = Figure(figsize=(9.6, 5.1), layout="constrained")
    figure.suptitle(
        "Points of test accuracy that each method gains over a tuned baseline", fontsize=11
    )
    figure.supxlabel(
        "Below each column: the training examples, their labels, and the baseline's accuracy. "
        "Blank cells were not tried.\nBold: the 95% interval excludes 0. Boxed: that holds after "
        "allowing for the column's other comparisons.",
        fontsize=8.5,
        color=GREY,
    )
    for axes, kind in zip(figure.subplots(1, len(KINDS), sharey=True), KINDS, strict=True):
        _panel(axes, kind)
    figure.savefig(path, dpi=DPI, metadata={"Software": None})


def _panel(axes, kind):
    gains, settings = np.full((len(METHODS), 5), np.nan), analyses(kind)
    for row, method in enumerate(METHODS):
        for column, contrast in enumerate(contrasts(kind, method)):
            gains[row, column] = gain = 100 * contrast.mean
            colour = "white" if abs(gain) > 0.65 * _DARKEST else INK
            weight = "bold" if contrast.interval.p < ALPHA else "normal"
            axes.text(
                column,
                row,
                Units().signed(contrast.mean),
                ha="center",
                va="center",
                c=colour,
                weight=weight,
            )
            if is_clear(contrast):
                axes.bar(column, 0.88, 0.92, row - 0.44, fill=False, edgecolor=INK, linewidth=1.1)
        if time := cost(kind, method):
            axes.text(
                4, row, f"{time:.1f}\N{MULTIPLICATION SIGN}", ha="center", va="center", c=GREY
            )
    axes.imshow(gains, cmap="RdBu", vmin=-_DARKEST, vmax=_DARKEST, aspect="auto")
    labels = [
        f"{own.setting.entry.sizes['train']:,}\n"
        f"{own.setting.name.split()[-1]}\n{baseline(own):.1f}%"
        for own in settings
    ]
    axes.set_xticks(range(5), [*labels, "time of\na run"])
    axes.set_yticks(range(len(METHODS)), METHODS)
    axes.set_title(KINDS[kind])
    axes.spines[:].set_visible(False)
