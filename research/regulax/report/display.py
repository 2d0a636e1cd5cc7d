"""The tables that people read, as cells of plain text. Each format lays them out its own way."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from regulax.analysis import frames
from regulax.analysis.contrasts import Analysis
from regulax.analysis.evidence import ArmResults, SettingResults, Split
from regulax.report.wording import MISSING, bounds, listing, p_value, percent, signed
from regulax.stats.paired import Contrast
from regulax.store.manifest import RECIPE
from regulax.wording import counted

HOW = "To use the recommendation"
COMPARISON = ("difference", "interval", "p")
_HEADINGS = {
    "balanced_accuracy": "Bal. acc.",
    "accuracy": "Accuracy",
    "with_copies": "With copies",
    "gap": "Gap",
    "loss": "Log loss",
    "calibration_error": "Calib. error",
    "difference": "Diff.",
    "interval": "95% interval",
    "p": "p",
    "validation": "Valid.",
}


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


def arms(analysis: Analysis) -> Grid:
    grid = Grid("Arm", _HEADINGS, [_arm(analysis, arm) for arm in analysis.setting.arms])
    grid = grid if analysis.setting.balanced else grid.without("balanced_accuracy")
    if all(arm.entry.validation is None for arm in analysis.setting.arms):
        grid = grid.without("validation")
    if all(line.cells["with_copies"] == MISSING for line in grid.lines):
        grid = grid.without("with_copies")
    return _pruned(grid, list(analysis.differences.values()))


def effects(analysis: Analysis) -> Grid:
    planned = analysis.setting.reference.planned
    lines = [
        Line(
            effect.name,
            _share(len(effect.contrast.by_seed), planned),
            effect.contrast.outcome,
            _comparison(effect.contrast, analysis.decimals),
        )
        for effect in analysis.effects
    ]
    grid = Grid("Effect", _HEADINGS, lines).only(COMPARISON)
    return _pruned(grid, [effect.contrast for effect in analysis.effects])


def caption(setting: SettingResults) -> str:
    """What the numbers of one setting are."""
    entry, seeds = setting.entry, setting.reference.planned
    spread = f"mean \N{PLUS-MINUS SIGN} standard deviation over {seeds} {_unit(setting)}s"
    words: dict[Split, str] = {"train": "training", "validation": "validation", "test": "test"}
    found = {word: setting.sizes(split) for split, word in words.items()}
    sizes = [
        f"{n[0]:,} to " * (len(n) > 1) + f"{n[-1]:,} {word}" for word, n in found.items() if n[-1]
    ]
    base = f" Every arm also has {listing(entry.base, most=20)}." if entry.base else ""
    each = " in each fold" * bool(entry.folds)
    return (
        f"{setting.split.capitalize()} {setting.metric} in percent, "
        f"{spread if seeds > 1 else 'from one seed'}; {listing(sizes)} examples{each}.{base}"
    )


def effects_legend(analysis: Analysis) -> str:
    setting = analysis.setting
    return (
        f"Effects on {setting.split} {setting.metric} in points, within each seed and averaged "
        "over the other factors. An interaction is the gain of both factors beyond the sum of "
        f"their own. p is Holm-adjusted for {counted(len(analysis.effects), 'effect')}."
    )


def legend(analysis: Analysis) -> list[str]:
    """How to read the columns."""
    setting, headings = analysis.setting, arms(analysis).headings
    sentences = [f"Gap: training minus {setting.split} accuracy."]
    if "with_copies" in headings:
        sentences.append(
            f"With copies: {setting.metric} on all test examples, those with a near copy included."
        )
    if "difference" in headings:
        against = setting.reference.name
        sentences.append(f"Diff.: points against {against}, paired by {_unit(setting)}.")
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
            f"Valid.: {setting.metric} on validation examples that chose no values, which is what "
            "the recommendation rests on."
        )
    return sentences


def instructions(setting: SettingResults) -> list[str]:
    """The recommended arm, as one would build it in another library."""
    arm = setting.recommended
    if arm is None or not arm.entry.in_words:
        return []
    lines = [*arm.entry.in_words]
    lines += [change for change in arm.entry.changes if not change.startswith("Training(")]
    if arm.entry.ranges and setting.entry.folds:
        lines.append(
            "One more search, on all the data, chose these values: they have no test score"
        )
    elif arm.entry.ranges and setting.entry.search != "once":
        lines.append("Each seed chose its own values, and these are the most typical")
    return [f"{line}." for line in lines]


def notes(analysis: Analysis) -> list[str]:
    """The data's own notes, the tuning flags, and whatever weakens the pairing."""
    setting = analysis.setting
    found = [*setting.entry.notes, *(flag.sentence for flag in analysis.flags)]
    if (recipe := setting.named(RECIPE)) and not setting.recipe_is and recipe.entry.trials:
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


def _arm(analysis: Analysis, arm: ArmResults) -> Line:
    row, split, decimals = frames.summary(analysis, arm), analysis.setting.split, analysis.decimals

    def score(field: str) -> str:
        mean, deviation = row[f"{split}_{field}"], row[f"{split}_{field}_sd"]
        if field == analysis.setting.entry.metric and not math.isnan(deviation):
            judged = analysis.setting.values(arm)  # without classes that are too small
            mean, deviation = judged.mean(), judged.std(ddof=1)
        spread = (
            "" if math.isnan(deviation) else f" \N{PLUS-MINUS SIGN} {percent(deviation, decimals)}"
        )
        return percent(mean, decimals) + spread

    loss = row[f"{split}_loss"]
    contrast = analysis.differences.get(arm)
    cells = {
        "balanced_accuracy": score("balanced_accuracy"),
        "accuracy": score("accuracy"),
        "with_copies": percent(row["with_copies"], decimals),
        "gap": percent(row["gap"], decimals),
        "loss": MISSING if math.isnan(loss) else f"{loss:.3f}" if loss < 1000 else f"{loss:.2e}",
        "calibration_error": percent(row[f"{split}_calibration_error"]),
        "validation": percent(row["validation_score"], decimals),
        **(_comparison(contrast, decimals) if contrast else dict.fromkeys(COMPARISON, "")),
    }
    return Line(arm.name, _share(row["n"], arm.planned), row["outcome"], cells, row["recommended"])


def _comparison(contrast: Contrast, decimals: int) -> dict[str, str]:
    return {
        "difference": signed(contrast.mean, decimals),
        "interval": bounds(contrast.interval, decimals),
        "p": p_value(contrast.p),
    }


def _pruned(grid: Grid, contrasts: list[Contrast]) -> Grid:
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
