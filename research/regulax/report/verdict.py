"""What a study found, in plain sentences."""

from collections import Counter
from collections.abc import Iterator

from regulax.report.analysis import Analysis
from regulax.report.contrasts import Contrast, guessing
from regulax.report.evidence import Arm, Setting
from regulax.report.intervals import ALPHA, Interval, Noise
from regulax.report.wording import listing, percent, signed
from regulax.wording import counted

_MANY_SEEDS = 100  # the most that anyone would train to settle a comparison


def status(settings: list[Setting]) -> list[str]:
    """What must be known before reading any number."""
    arms = [arm for setting in settings for arm in setting.arms]
    done, planned = sum(len(arm.records) for arm in arms), sum(arm.planned for arm in arms)
    sentences = []
    if done < planned:
        sentences.append(
            f"This study is unfinished: {done} of {counted(planned, 'run')} are done, so every "
            "result is provisional."
        )
    if any(setting.split == "validation" for setting in settings):
        sentences.append(
            "The test data was not scored. Results are on validation data, which flatters arms "
            "that were tuned or stopped on it."
        )
    return sentences


def findings(analysis: Analysis) -> list[str]:
    setting = analysis.setting
    if not any(arm.scores(setting.split) for arm in setting.arms):
        return [*_losses(setting), f"No run has a {setting.split} score, so nothing is compared."]
    return [
        *_comparisons(analysis),
        *_losses(setting),
        *_effects(analysis),
        *_guessing(analysis),
        *_recommendation(analysis),
    ]


def _comparisons(analysis: Analysis) -> Iterator[str]:
    setting = analysis.setting
    reference = setting.reference.name
    if not analysis.differences:
        yield f"There is only one arm, {reference}, so nothing is compared."
    elif not setting.reference.scores(setting.split):
        yield (
            f"The reference, {reference}, has no result, so nothing is compared. "
            "`regulax report --reference` chooses another."
        )
    else:
        yield from _judged(analysis)
        yield from _unjudged(analysis)


def _judged(analysis: Analysis) -> Iterator[str]:
    setting, differences = analysis.setting, analysis.differences
    reference = setting.reference.name
    openings = {
        "better": "Better than",
        "worse": "Worse than",
        "unclear": "Cannot be told apart from",
    }
    judged = _having(analysis, *openings)
    if judged and not _having(analysis, "better"):
        yield f"No arm is shown to be better than {reference}."
    unit = f", in points of {setting.split} {setting.metric}"
    for outcome, opening in openings.items():
        if arms := sorted(_having(analysis, outcome), key=lambda a: -abs(differences[a].mean)):
            sizes = [f"{a.name} ({signed(differences[a].mean, analysis.decimals)})" for a in arms]
            yield f"{opening} {reference}{unit}: {listing(sizes)}."
            unit = ""
    yield from _remedies(
        analysis, [a for a in _having(analysis, "unclear") if differences[a].joint]
    )
    if seeds_only := [arm for arm in judged if not differences[arm].joint]:
        subject = "This" if seeds_only == judged else f"For {_names(seeds_only)}, this"
        yield (
            f"{subject} rests on the interval over seeds alone, and may not hold on new data: the "
            f"{setting.split} examples {_why_seeds_only(setting)}."
        )


def _unjudged(analysis: Analysis) -> Iterator[str]:
    if identical := _having(analysis, "identical"):
        yield f"The very same runs as {analysis.setting.reference.name}: {_names(identical)}."
    unknown = _having(analysis, "unknown")
    if single := [arm for arm in unknown if analysis.differences[arm].by_seed]:
        yield f"One seed gives no interval, so nothing can be concluded about {_names(single)}."
    if absent := [arm for arm in unknown if arm not in single]:
        yield f"No seed has a result for both the reference and {_names(absent)}."


def _having(analysis: Analysis, *outcomes: str) -> list[Arm]:
    return [arm for arm, contrast in analysis.differences.items() if contrast.outcome in outcomes]


def _why_seeds_only(setting: Setting) -> str:
    if setting.split == "test" and setting.entry.test_groups:
        return "are not known to form two or more independent groups"
    return "are not the same in every seed"


def _remedies(analysis: Analysis, unclear: list[Arm]) -> Iterator[str]:
    alpha = ALPHA / len(analysis.differences)
    seeds = [arm for arm in unclear if _seeds_would_tell(analysis.differences[arm], alpha)]
    data = [arm for arm in unclear if arm not in seeds]
    if seeds:
        yield f"More seeds may settle {_names(seeds)}."
    if data:
        yield (
            f"For {_names(data)}, more seeds alone would not settle a difference of the size "
            f"seen: that takes more {analysis.setting.split} data."
        )


def _seeds_would_tell(contrast: Contrast, alpha: float) -> bool:
    """Whether many seeds would make the difference clear, or are most of what blurs it."""
    assert contrast.joint is not None
    seeds, *examples = contrast.joint.noises
    if seeds.margin(ALPHA) > 2 * Interval(0, tuple(examples)).margin():
        return True
    shrunk = Noise(seeds.variance * len(contrast.by_seed) / _MANY_SEEDS, _MANY_SEEDS - 1)
    return Interval(contrast.mean, (shrunk, *examples)).p < alpha


def _losses(setting: Setting) -> Iterator[str]:
    def lost(arm: Arm) -> str:
        statuses = sorted(Counter(record.status for record in arm.lost.values()).items())
        return ", ".join(f"{n} of {counted(arm.planned, 'run')} {word}" for word, n in statuses)

    reference, *others = setting.arms
    if reference.lost:
        rest = " Comparisons leave those seeds out, which may flatter it." if reference.ok else ""
        yield f"For the reference, {reference.name}, {lost(reference)}.{rest}"
    if losing := [f"{arm.name} ({lost(arm)})" for arm in others if arm.lost]:
        yield f"Not judged, because the surviving runs may flatter an arm: {listing(losing)}."


def _effects(analysis: Analysis) -> Iterator[str]:
    clear = [
        effect for effect in analysis.effects if effect.contrast.outcome in ("better", "worse")
    ]
    for order, opening in (
        (1, "Clear main effects, averaged over the other factors"),
        (2, "Clear interactions, as the gain of both beyond the sum of their own"),
    ):
        if named := [
            f"{effect.name} ({signed(effect.contrast.mean, analysis.decimals)})"
            for effect in clear
            if len(effect.factors) == order
        ]:
            yield f"{opening}: {listing(named)}."


def _guessing(analysis: Analysis) -> Iterator[str]:
    setting = analysis.setting
    scored = [arm for arm in setting.arms if arm.scores(setting.split) and not arm.lost]
    if not scored:
        return
    results = {arm: guessing(setting, arm) for arm in scored}
    chances = sorted({percent(chance) for chance, _ in results.values()}, key=float)
    chance = chances[0] if len(chances) == 1 else f"{chances[0]} to {chances[-1]}"
    guess = f"guessing the largest class ({chance}% {setting.metric})"
    weak = [arm for arm, (_, beaten) in results.items() if not beaten]
    which = "arm" if len(scored) == len(setting.arms) else "arm that can be judged"
    if not weak:
        yield f"Every {which} beats {guess}."
    elif len(weak) == len(scored):
        yield f"No {which} clearly beats {guess}: check the data and the training first."
    else:
        yield f"Not clearly better than {guess}: {_names(weak)}."


def _recommendation(analysis: Analysis) -> Iterator[str]:
    arm = analysis.setting.recommended
    if arm is None:
        return
    methods = f", with {listing(arm.entry.methods + arm.entry.changes, most=20)}"
    named = f"{arm.name}{methods if arm.entry.methods or arm.entry.changes else ''}"
    if arm.lost:
        yield f"Validation data chose {named}, but it lost runs: do not rely on it."
        return
    yield f"Recommended, on validation data alone: {named}."
    if any(other.data != arm.data for other in analysis.setting.arms):
        yield "Only arms with the same data took part in that choice."
    contrast = analysis.differences.get(arm)
    if contrast and contrast.outcome in ("worse", "unclear"):
        yield f"The comparison above does not confirm that {arm.name} helps."


def _names(arms: list[Arm]) -> str:
    return listing([arm.name for arm in arms])
