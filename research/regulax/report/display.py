"""The tables that people read, as cells of plain text. Each format lays them out its own way."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regulax.analysis import frames
from regulax.analysis.contrasts import Analysis, Flag
from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.config.forms import written
from regulax.report.wording import (
    MISSING,
    Units,
    advised,
    change,
    level,
    listing,
    p_value,
    searched,
)
from regulax.stats.paired import Contrast
from regulax.wording import counted

HOW = "To use the recommendation"
COMPARISON = {"difference": "Diff.", "interval": "95% interval", "p": "p"}


@dataclass(frozen=True)
class Line:
    name: str
    runs: str  # "2 of 3", or nothing when all are there
    outcome: str
    cells: dict[str, str]
    recommended: bool = False

    @property
    def label(self) -> str:
        return f"{self.name} ({self.runs})" if self.runs else self.name


@dataclass(frozen=True)
class Grid:
    corner: str
    headings: dict[str, str]
    lines: list[Line]

    def only(self, keys: Sequence[str]) -> "Grid":
        return Grid(self.corner, {k: v for k, v in self.headings.items() if k in keys}, self.lines)

    def widths(self) -> dict[str, int]:
        """In characters, for each column of numbers."""
        return {
            key: max(len(heading), *(len(line.cells[key]) for line in self.lines))
            for key, heading in self.headings.items()
        }

    def without(self, *keys: str) -> "Grid":
        return self.only([key for key in self.headings if key not in keys])


def arms(analysis: Analysis, brief: bool = False) -> Grid:
    """`brief` leaves out the task's further metrics."""
    setting, units = analysis.setting, Units.of(analysis.setting)
    metric, usual = setting.metric, Units.of(setting, setting.usual)
    others = [own for own in setting.entry.task_metrics[1:] if not (own.balanced or brief)]
    others = [own for own in others if own.title != metric.title and setting.shows(own)]

    def line(arm: ArmResults) -> Line:
        row, contrast = frames.summary(analysis, arm), analysis.differences.get(arm)
        cells = {
            "metric": _spread(setting.values(arm), units),  # without classes that are too small
            "usual": _spread(arm.values(setting.split, setting.usual.name), usual),
            "with_copies": units.number(row["with_copies"]),
            "gap": usual.number(row["gap"]),
            "validation": units.number(row["validation_score"]),
            **(comparison(contrast, units) if contrast else dict.fromkeys(COMPARISON, "")),
        }
        for own in others:
            mean = row[f"{setting.split}_{own.name}"]
            text = Units(1 if own.is_fraction else 3, own.is_fraction).number(mean)
            text = f"{mean:.2e}" if mean >= 1000 else text
            is_in_units = not setting.entry.classes
            cells[f"other {own.name}"] = (
                Units.of(setting, own).number(mean) if is_in_units else text
            )
        runs = _share(row["n"], arm.planned)
        return Line(arm.name, runs, row["outcome"], cells, row["recommended"])

    lines = [*map(line, setting.arms)]
    headings = {"metric": metric.heading}
    headings |= {"usual": setting.usual.heading} if metric != setting.usual else {}
    if any(own.cells["with_copies"] != MISSING for own in lines):
        headings["with_copies"] = "With copies"
    headings |= {"gap": "Gap"} | {f"other {own.name}": own.heading for own in others} | COMPARISON
    if any(arm.entry.validation is not None for arm in setting.arms):
        headings["validation"] = "Valid."
    return pruned(Grid("Arm", headings, lines), list(analysis.differences.values()))


def effects(analysis: Analysis) -> Grid:
    planned = analysis.setting.reference.planned
    lines = [
        Line(
            effect.name,
            _share(len(effect.contrast.by_seed), planned),
            effect.contrast.outcome,
            comparison(effect.contrast, Units.of(analysis.setting)),
        )
        for effect in analysis.effects
    ]
    return pruned(
        Grid("Effect", COMPARISON, lines), [effect.contrast for effect in analysis.effects]
    )


def compared(
    analysis: Analysis, corner: str, rows: dict[ArmResults, Contrast] | None = None
) -> Grid:
    """A score and a difference for each arm, or for other `rows`."""
    setting, units = analysis.setting, Units.of(analysis.setting)
    contrasts, lines = rows or analysis.differences, []
    for own in rows or setting.arms:
        contrast = contrasts.get(own)
        cells = comparison(contrast, units) if contrast else dict.fromkeys(COMPARISON, "")
        cells["metric"] = _spread(setting.values(own), units)
        outcome = contrast.outcome if contrast else "reference"
        lines.append(Line(own.name, _share(len(own.ok), own.planned), outcome, cells))
    grid = Grid(corner, {"metric": setting.metric.heading} | COMPARISON, lines)
    return pruned(grid, [*contrasts.values()])


def further(analysis: Analysis) -> list[tuple[Grid, str]]:
    """The tables below that of the arms, each with its legend."""
    found = [(effects(analysis), effects_legend(analysis))] if analysis.effects else []
    if analysis.yardsticks:
        legend = (
            "Yardsticks: scikit-learn's models on the same splits, under the same decision rule. "
            if analysis.setting.entry.leans
            else "Yardsticks: scikit-learn's models on the same splits. "
        )
        legend += (
            f"Diff.: against {advised(analysis.setting)}. They take part in no other comparison."
        )
        found.append((compared(analysis, "Yardstick", analysis.yardsticks), legend))
    return found


def caption(setting: SettingResults) -> str:
    """What the numbers of one setting are."""
    entry, seeds = setting.entry, setting.reference.planned
    spread = f"mean \N{PLUS-MINUS SIGN} standard deviation over {seeds} {_unit(setting)}s"
    base = f" Every arm also has {listing(own, most=20)}." if (own := shared(setting)) else ""
    percent = Units.of(setting).if_fraction(" in percent")
    percent += f" of {entry.target}" if entry.target and not entry.classes else ""
    lower = "" if setting.metric.higher_is_better else " (lower is better)"
    return (
        f"{setting.split.capitalize()} {setting.metric.title}{percent}{lower}, "
        f"{spread if seeds > 1 else 'from one seed'}; {sizes(setting)}.{base}"
    )


def sizes(setting: SettingResults) -> str:
    words = {"train": "training", "validation": "validation", "test": "test"}
    found = {word: setting.sizes(split) for split, word in words.items()}
    counts = [
        f"{n[0]:,} to " * (len(n) > 1) + f"{n[-1]:,} {word}" for word, n in found.items() if n[-1]
    ]
    return f"{listing(counts)} examples" + " in each fold" * bool(setting.entry.folds)


def shared(setting: SettingResults) -> list[str]:
    """The methods of every arm."""
    brought = [f"{written(own)} unless replaced" for own in [setting.entry.normalization] if own]
    return [*map(written, setting.entry.base), *brought]


def effects_legend(analysis: Analysis) -> str:
    setting = analysis.setting
    points = Units.of(setting).if_fraction(" in points")
    return (
        f"Effects on {setting.split} {setting.metric.title}{points}, within each seed and averaged "
        f"over the other factors. An interaction is the {change(setting)} of both factors "
        "beyond the sum of their own. "
        f"p is Holm-adjusted for {counted(len(analysis.effects), 'effect')}."
    )


def legend(analysis: Analysis) -> list[str]:
    """How to read the columns."""
    setting, headings = analysis.setting, arms(analysis).headings
    metric = setting.metric.title
    ends = ["training", setting.split][:: setting.usual.scoring.sign]
    sentences = [f"Gap: {ends[0]} minus {ends[1]} {setting.usual.title}."]
    if "with_copies" in headings:
        sentences.append(
            f"With copies: {metric} on all test examples, those with a near copy included."
        )
    if "difference" in headings:
        unit = Units.of(setting).if_fraction("points") or setting.metric.title
        sentences.append(
            f"Diff.: {unit} against {setting.reference.name}, paired by {_unit(setting)}."
        )
    if "interval" in headings:
        own = [c for c in analysis.differences.values() if not c.identical]
        covers = ["seeds"] + ["the luck of tuning"] * (setting.entry.search in ("each", "shared"))
        covers += ["the draw of examples"] * any(contrast.joint for contrast in own)
        covers += ["the training data that folds share"] * bool(setting.entry.folds)
        sentences.append(f"The interval covers {listing(covers)}{' only' * (len(covers) < 2)}.")
        if setting.entry.search == "once":
            sentences.append("Seeds share one choice of values, and another search could differ.")
        comparisons = len({id(contrast) for contrast in own})
        sentences.append(
            f"p is Holm-adjusted for {counted(comparisons, 'comparison')}; intervals are not."
        )
    if "validation" in headings:
        sentences.append(
            f"Valid.: {metric} on validation examples that chose no values, which is what "
            "the recommendation rests on."
        )
    return sentences


def instructions(setting: SettingResults) -> list[str]:
    """The recommended arm, as one would build it in another library."""
    arm = setting.recommended
    if arm is None or not arm.entry.in_words:
        return []
    lines = [*arm.entry.in_words]
    lines += [written(form) for kind, form in arm.entry.changes.items() if kind != "training"]
    lines += _rule(setting.entry.classes, arm.offsets)
    if arm.entry.ranges and setting.entry.folds:
        lines.append(
            "One more search, on all the data, chose these values: they have no test score"
        )
    elif arm.entry.ranges and setting.entry.search != "once":
        lines.append("Each seed chose its own values, and these are the most typical")
    return [f"{line}." for line in lines]


def _rule(classes: list[str], offsets: list[float]) -> list[str]:
    if len(offsets) != len(classes) or not offsets:
        return []
    if len(classes) == 2:
        rare, lead = classes[int(abs(offsets[1]) > abs(offsets[0]))], max(offsets, key=abs)
        return [f"Predict {rare} where its probability is above {1 / (1 + math.exp(lead)):.2g}"]
    added = [
        f"{offset:.2g} for {name}" for name, offset in zip(classes, offsets, strict=True) if offset
    ]
    return [f"Before taking the largest logit, add {listing(added)}"] if added else []


def notes(analysis: Analysis) -> list[str]:
    """The data's own notes, the tuning flags, and whatever weakens the pairing."""
    setting = analysis.setting
    found = [*setting.entry.notes, *itertools.starmap(_flag, analysis.flags.items())]
    found += [note for test in setting.entry.test_sets for note in test.notes]
    if setting.entry.leans:
        found.append(
            f"The classes differ in size, so rare ones are predicted as readily as suits "
            f"{setting.metric.title}. Each run fits that rule to its validation examples."
        )
    if (recipe := setting.recipe) and recipe.entry.trials:
        tried = {arm: Counter(trial.seed for trial in arm.entry.trials) for arm in setting.arms}
        found.append(
            f"The recipe had up to {max(tried[recipe].values())} trials in a search, on top of "
            "those of the arms that it combines. Read it as advice, and not as a fair contest."
        )
    reference = setting.reference.scores(setting.split)
    if others := [
        arm.name
        for arm in setting.arms
        if any(
            seed in reference and scores.examples != reference[seed].examples
            for seed, scores in arm.scores(setting.split).items()
        )
    ]:
        found.append(
            f"Scored on other {setting.split} examples than the reference, and so paired by seed "
            f"only: {listing(others)}."
        )
    groups = [setting.entry.groups.get(scores.examples, []) for scores in reference.values()]
    if any(len(set(own)) < len(own) for own in groups):
        units = counted(len(set().union(*groups)), "independent group")
        found.append(f"The {setting.split} examples form {units}, which are the interval's units.")
    return found


def failures(setting: SettingResults) -> list[str]:
    """A line for each arm and error."""
    seeds = defaultdict(list)
    for arm in setting.arms:
        for seed, record in arm.lost.items():
            seeds[arm.name, record.status, record.error].append(str(seed))
    return [
        f"{name}, seed{'s' * (len(own) > 1)} {listing(own)}, {status}" + f": {error}" * bool(error)
        for (name, status, error), own in seeds.items()
    ]


def _flag(flag: Flag, flagged: list[ArmResults]) -> str:
    def detail(arm: ArmResults) -> str:
        ranges, trials = arm.entry.ranges.items(), len(arm.entry.trials)
        edges = [f"{key} = {level(r.chosen)} of {searched(r)}" for key, r in ranges if r.at_edge]
        lost = [f"{n} of {trials} {status}" for status, n in sorted(arm.lost_trials.items())]
        return f"{arm.name} ({', '.join(edges if flag == 'at_edge' else lost)})"

    names, details = listing([arm.name for arm in flagged]), "; ".join(map(detail, flagged))
    return {
        "at_edge": "The best value lies at the edge of what was tried, so a wider range may do "
        f"better: {details}.",
        "untuned": f"Not tuned, unlike the other arms, and so at a disadvantage: {names}.",
        "saturated": f"Validation is too saturated to choose values for {names}: the best trials "
        "make almost no mistakes on it. Use more or harder validation data.",
        "lost_trials": "Some tuning trials gave no score, which left fewer to choose from: "
        f"{details}.",
    }[flag]


def _spread(values: np.ndarray, units: Units) -> str:
    mean = units.number(values.mean() if len(values) else math.nan)
    if len(values) < 2:
        return mean
    return f"{mean} \N{PLUS-MINUS SIGN} {units.number(values.std(ddof=1))}"


def comparison(contrast: Contrast, units: Units) -> dict[str, str]:
    cells = units.signed(contrast.mean), units.bounds(contrast.interval), p_value(contrast.p)
    return dict(zip(COMPARISON, cells, strict=True))


def pruned(grid: Grid, contrasts: list[Contrast]) -> Grid:
    """Without the columns that no row can fill."""
    if not any(contrast.by_seed for contrast in contrasts):
        return grid.without(*COMPARISON)
    return (
        grid if any(contrast.interval for contrast in contrasts) else grid.without("interval", "p")
    )


def _unit(setting: SettingResults) -> str:
    return "fold" if setting.entry.folds else "seed"


def _share(done: int, planned: int) -> str:
    return f"{done} of {planned}" if done < planned else ""
