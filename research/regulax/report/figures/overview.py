"""Figures of arms under corruption, under a budget of trials, and across settings."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from regulax.analysis import costs
from regulax.analysis.across import across
from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import ArmResults
from regulax.report import overview
from regulax.report.figures.comparisons import forest
from regulax.report.figures.scales import whole_numbers
from regulax.report.figures.sheet import GREY, INK, MARKERS, PALETTE, Cell, Key, Sheet, axis
from regulax.report.formats.escape import slug
from regulax.report.wording import Units

_MOST_LINES = 12
_MOST_SETTINGS = 7


def _keys(arms: Sequence[ArmResults], reference: ArmResults) -> dict[ArmResults, Key]:
    looks = zip(itertools.cycle(PALETTE[:-1]), itertools.cycle(MARKERS[1:] + ">"))
    return {
        arm: Key(arm.label, INK, "o") if arm is reference else Key(arm.label, *next(looks))
        for arm in arms[:_MOST_LINES]
    }


def _rest(arms: Sequence[ArmResults]) -> str:
    return f" These are the first {_MOST_LINES} arms." * (len(arms) > _MOST_LINES)


def severities(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    for number, family in enumerate(setting.entry.further_tests, 1):
        variants = setting.entry.variants_of(family)
        arms = [arm for arm in setting.arms if arm.scores(family.name)]
        if not (variants and arms):
            continue
        panels = {"mean": [own for own in variants if own.counts]}
        panels |= {kind: [*own] for kind, own in itertools.groupby(variants, lambda own: own.kind)}
        keys, metric = _keys(arms, setting.reference), setting.metric.name
        caption = f"Means over seeds. Severity 0 is the clean test set.{_rest(arms)}"
        name = (
            "severity" if family.generated else f"severity-{number}-{slug(family.name)}".rstrip("-")
        )
        title = f"{family.name}: {setting.metric.title} against severity"
        sheet = Sheet(name, title, caption, len(panels), [*keys.values()])
        drawn = [sheet.panel(kind.replace("_", " "), "severity", axis(setting)) for kind in panels]
        for axes, chosen in zip(drawn, panels.values(), strict=True):
            levels = [
                ["test"],
                *([own.name for own in chosen if own.severity == s] for s in range(1, 6)),
            ]
            for arm, key in keys.items():
                means = [np.mean([arm.values(own, metric) for own in names]) for names in levels]
                axes.plot(
                    Units.of(setting).factor * np.array(means), c=key.colour, marker=key.marker
                )
            whole_numbers(axes)
        limits = [limit for axes in drawn for limit in axes.get_ylim()]
        for axes in drawn:
            axes.set_ylim(min(limits), max(limits))
        yield sheet


def budgets(analysis: Analysis) -> Iterator[Sheet]:
    setting = analysis.setting
    curves = {arm: own for arm in setting.arms if len(own := costs.expected_best(setting, arm)) > 1}
    if not curves:
        return
    caption = (
        "The best validation score to expect from that many trials, drawn at random from those "
        f"that were run. It is no test score, and the best of several is flattered."
        f"{_rest([*curves])}"
    )
    keys = _keys([*curves], setting.reference)
    sheet = Sheet(
        "budget",
        "Score against the number of trials",
        caption,
        1,
        [*keys.values()],
        Cell(5, 3, top=0.15),
    )
    axes = sheet.panel("", "trials", axis(setting, "validation"))
    for arm, key in keys.items():
        scores = Units.of(setting).factor * curves[arm]
        axes.plot(
            1 + np.arange(len(scores)),
            scores,
            c=key.colour,
            marker=key.marker,
            markevery=max(1, len(scores) // 12),
        )
    whole_numbers(axes)
    yield sheet


def standings(analyses: list[Analysis]) -> Iterator[Sheet]:
    overall = across(analyses)
    rows = {name: own.contrast for name, own in [*overall.standings.items()][1:]} if overall else {}
    if overall is None or not any(contrast.by_seed for contrast in rows.values()):
        return
    few = len(overall.names) <= _MOST_SETTINGS
    looks = itertools.cycle(PALETTE[2:] + PALETTE[:2] if few else [GREY])
    each = [Key(name, next(looks), "|") for name in overall.names]
    title = f"Difference from {next(iter(overall.standings))}, across data sets"
    keys = each if few else [Key("one data set", GREY, "|")]
    units, words = overview.units_of(overall), overview.difference_in_words(overall)
    sheet, axes, places = forest("across", title, rows, units, words, keys)
    for y, contrast in zip(places, rows.values(), strict=True):
        for value, key in zip(contrast.by_seed, each, strict=False):
            axes.plot(units.factor * value, y, "|", color=key.colour, ms=10, mew=1.6)
    yield sheet
