"""The tables that people read, as cells of plain text. Each format lays them out its own way."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from regulax.report import frames
from regulax.report.analysis import Analysis
from regulax.report.contrasts import Contrast
from regulax.report.evidence import Arm, Setting, Split
from regulax.report.wording import MISSING, bounds, listing, p_value, percent, signed
from regulax.wording import counted

COMPARISON = ("difference", "seeds", "p", "joint", "joint_p")
_HEADINGS = {
    "balanced_accuracy": "Bal. acc.",
    "accuracy": "Accuracy",
    "gap": "Gap",
    "loss": "Log loss",
    "calibration_error": "Calib. error",
    "difference": "Diff.",
    "seeds": "95% seeds",
    "p": "p",
    "joint": "95% joint",
    "joint_p": "Joint p",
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


def caption(setting: Setting) -> str:
    """What the numbers of one setting are."""
    entry, seeds = setting.entry, setting.reference.planned
    spread = f"mean \N{PLUS-MINUS SIGN} standard deviation over {seeds} seeds"
    words: dict[Split, str] = {"train": "training", "validation": "validation", "test": "test"}
    found = {word: setting.sizes(split) for split, word in words.items()}
    sizes = [
        f"{n[0]:,} to " * (len(n) > 1) + f"{n[-1]:,} {word}" for word, n in found.items() if n[-1]
    ]
    base = f" Every arm also has {listing(entry.base, most=20)}." if entry.base else ""
    return (
        f"{setting.split.capitalize()} {setting.metric} in percent, "
        f"{spread if seeds > 1 else 'from one seed'}; {listing(sizes)} examples.{base}"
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
    if "difference" in headings:
        sentences.append(f"Diff.: points against {setting.reference.name}, paired by seed.")
    if "joint" in headings:
        sentences.append(
            f"The seeds interval holds for these {setting.split} examples only; the joint one, "
            "behind the verdict, also covers the draw of examples."
        )
    elif "seeds" in headings:
        sentences.append("The interval covers seeds only, and not the draw of the data.")
    if "seeds" in headings:
        if any(arm.entry.ranges for arm in setting.arms):
            sentences.append("No interval covers the luck of tuning.")
        comparisons = counted(len(analysis.differences), "comparison")
        sentences.append(f"p is Holm-adjusted for {comparisons}; intervals are not.")
    return sentences


def notes(analysis: Analysis) -> list[str]:
    """The data's own notes, the tuning flags, and whatever weakens the pairing."""
    setting = analysis.setting
    found = [*setting.entry.notes, *(flag.sentence for flag in analysis.flags)]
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
    groups = setting.entry.test_groups or []
    if setting.split == "test" and len(set(groups)) < len(groups):
        units = counted(len(set(groups)), "independent group")
        found.append(
            f"The {len(groups):,} test examples form {units}, which the joint interval takes as "
            "its units."
        )
    return found


def failures(setting: Setting) -> list[str]:
    """A line for each arm and error."""
    seeds = defaultdict(list)
    for arm in setting.arms:
        for seed, record in arm.lost.items():
            seeds[arm.name, record.status, record.error].append(str(seed))
    return [
        f"{name}, seed{'s' * (len(own) > 1)} {listing(own)}, {status}" + f": {error}" * bool(error)
        for (name, status, error), own in seeds.items()
    ]


def _arm(analysis: Analysis, arm: Arm) -> Line:
    row, split, decimals = frames.summary(analysis, arm), analysis.setting.split, analysis.decimals

    def score(field: str) -> str:
        mean, deviation = row[f"{split}_{field}"], row[f"{split}_{field}_sd"]
        spread = (
            "" if math.isnan(deviation) else f" \N{PLUS-MINUS SIGN} {percent(deviation, decimals)}"
        )
        return percent(mean, decimals) + spread

    loss = row[f"{split}_loss"]
    contrast = analysis.differences.get(arm)
    cells = {
        "balanced_accuracy": score("balanced_accuracy"),
        "accuracy": score("accuracy"),
        "gap": percent(row["gap"], decimals),
        "loss": MISSING if math.isnan(loss) else f"{loss:.3f}" if loss < 1000 else f"{loss:.2e}",
        "calibration_error": percent(row[f"{split}_calibration_error"]),
        **(_comparison(contrast, decimals) if contrast else dict.fromkeys(COMPARISON, "")),
    }
    return Line(arm.name, _share(row["n"], arm.planned), row["outcome"], cells, row["recommended"])


def _comparison(contrast: Contrast, decimals: int) -> dict[str, str]:
    return {
        "difference": signed(contrast.mean, decimals),
        "seeds": bounds(contrast.seeds, decimals),
        "p": p_value(contrast.p_holm),
        "joint": bounds(contrast.joint, decimals),
        "joint_p": p_value(contrast.joint_p_holm),
    }


def _pruned(grid: Grid, contrasts: list[Contrast]) -> Grid:
    """Without the columns that no row can fill."""
    if not any(contrast.by_seed for contrast in contrasts):
        return grid.without(*COMPARISON)
    if not any(contrast.seeds for contrast in contrasts):
        return grid.without("seeds", "p", "joint", "joint_p")
    if not any(contrast.joint and not contrast.identical for contrast in contrasts):
        return grid.without("joint", "joint_p")
    return grid


def _share(done: int, planned: int) -> str:
    return f"{done} of {planned}" if done < planned else ""
