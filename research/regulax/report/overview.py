"""The tables beyond each setting's own: other test sets, calibration, cost, and all settings."""

import math

from regulax.analysis import costs
from regulax.analysis.across import Across, across
from regulax.analysis.contrasts import Analysis
from regulax.report import display
from regulax.report.display import Grid, Line
from regulax.report.wording import MISSING, Units, listing, ratio
from regulax.wording import counted

Legended = tuple[Grid, str]

_SUBSET = (
    "It is the mean over eight corruptions at five severities, with the constants of CIFAR-10-C. "
    "They are a subset of its kinds, and not that benchmark."
)


def tables(analysis: Analysis, calibration: bool = False) -> list[Legended]:
    """Those below a setting's arms. Calibration is for pages that have the room."""
    found = [*display.further(analysis)]
    for test in analysis.setting.entry.further_tests:
        if view := analysis.on(test.name):
            setting = view.setting
            words = f"{test.name}: {setting.metric.title} on {counted(test.count, 'example')}."
            if test.generated:
                words = (
                    f"{test.name}: {setting.metric.title} on the test images, damaged. {_SUBSET}"
                )
            elif setting.entry.variants_of(test):
                words += " It is the mean over the set's corruptions and severities."
            found.append((display.compared(view, f"On {test.name}"), words))
    for metric in ("calibration_error", "scaled_calibration_error") if calibration else ():
        view = analysis.on("test", metric)
        if view and view is not analysis and any(c.interval for c in view.differences.values()):
            title = view.setting.metric.title
            scaled = " The temperature is fitted to validation examples." * ("scaled" in metric)
            found.append((display.compared(view, "Arm"), f"Test {title}, in percent.{scaled}"))
    return found


def cost(analysis: Analysis) -> list[Legended]:
    setting = analysis.setting
    if math.isnan(costs.typical(setting.reference, "training_seconds")):
        return []
    lines = [
        Line(
            arm.name,
            "",
            "",
            {
                "seconds": _short(costs.typical(arm, "training_seconds")),
                "time": ratio(costs.relative(setting, arm, "training_seconds")),
                "flops": _short(costs.typical(arm, "flops") / 1e9),
                "prediction": _short(costs.typical(arm, "prediction_flops") / 1e6),
            },
        )
        for arm in setting.arms
    ]
    headings = {
        "seconds": "Seconds",
        "time": "Time",
        "flops": "GFLOPs",
        "prediction": "MFLOPs to predict",
    }
    legend = (
        "The cost of one run's training steps, without compiling, scoring or tuning. Time is "
        f"relative to {setting.reference.name}. FLOPs count matrix products and convolutions."
    )
    return [(Grid("Arm", headings, lines), legend)]


def _short(number: float) -> str:
    return MISSING if math.isnan(number) else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def units_of(overall: Across) -> Units:
    return Units(1) if overall.is_relative else Units.of(overall.settings[0])


def standings(analyses: list[Analysis]) -> list[Legended]:
    if (overall := across(analyses)) is None:
        return []
    (reference, _), *_ = overall.standings.items()
    lines = []
    for name, own in overall.standings.items():
        cells = {"record": f"{own.wins} / {own.losses}"}
        cells |= display.comparison(own.contrast, units_of(overall))
        cells = dict.fromkeys(cells, "") if name == reference else cells
        outcome = "reference" if name == reference else own.contrast.outcome
        lines.append(Line(name, "", outcome, {"rank": f"{own.rank:.1f}", **cells}))
    headings = {"rank": "Mean rank", "record": "Wins / losses"} | display.COMPARISON
    contrasts = [own.contrast for own in overall.standings.values()][1:]
    grid = display.pruned(Grid("Arm", headings, lines), contrasts)
    legend = (
        f"Over {len(overall.settings)} settings. Wins and losses: those in which an arm is clearly "
        f"better or worse than {reference}."
    )
    if "difference" not in grid.headings:
        return [(grid, f"{legend} The settings' metrics differ too much to be averaged.")]
    legend += (
        f" Diff.: the mean {difference_in_words(overall)}, with equal weight for each data set."
    )
    if "interval" in grid.headings:
        legend += (
            f" Its interval counts the {overall.data_sets} data sets, and is for others like them."
        )
    else:
        legend += " One data set gives no interval."
    return [(grid, legend)]


def difference_in_words(overall: Across) -> str:
    titles = listing([*dict.fromkeys(setting.metric.title for setting in overall.settings)])
    if overall.is_relative:
        return f"change in {titles}, in percent"
    return f"difference in {units_of(overall).if_fraction('points of ')}{titles}"
