"""What a study found, in plain sentences."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator

from regulax.analysis.contrasts import Analysis, guessing
from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.config.forms import written
from regulax.report.wording import Units, advised, change, listing
from regulax.stats.paired import FEWEST_GROUPS, margin_with
from regulax.wording import counted

_MORE_SEEDS = 4  # times as many
_WORTHWHILE = 0.75  # the share of a margin that is left after more seeds
_LOWER_LOSS = 0.85


def status(settings: list[SettingResults]) -> list[str]:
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
        *setting.entry.caveats,
        *_headline(analysis),
        *_comparisons(analysis),
        *_other_test_sets(analysis),
        *_small_classes(setting),
        *_log_loss(analysis),
        *_losses(setting),
        *_effects(analysis),
        *_guessing(analysis),
        *_recommendation(analysis),
        *_recipe(setting),
        *_yardsticks(analysis),
    ]


def _headline(analysis: Analysis) -> Iterator[str]:
    setting, gain, units = analysis.setting, analysis.headline, Units.of(analysis.setting)
    if gain is None or setting.procedure is None or not gain.by_seed or len(setting.arms) < 2:
        return
    picks = Counter(setting.entry.recommended_by_seed.values()).most_common()
    score = units.number(setting.values(setting.procedure).mean()) + units.if_fraction("%")
    against = f"{units.signed(gain.mean)} {units.bounds(gain.interval)}"
    against += units.if_fraction(" points")
    ending = {
        "identical": "",
        "better": f": {against} against {setting.reference.name}, a clear gain",
        "worse": f": {against} against {setting.reference.name}, a clear loss",
        "unclear": f": {against} against {setting.reference.name}, which is not clear",
    }.get(gain.outcome, "")
    tuned = "Tuning, and then taking the recommended arm,"
    steps = tuned if setting.entry.search else "Taking the recommended arm"
    yield (
        f"{steps} scores {score} test {setting.metric.title}{ending}. "
        f"Each fold chose its arm without its own test examples: "
        f"{listing([f'{name} in {count}' for name, count in picks])}."
    )
    if not setting.entry.search:
        yield "No fold chose its own values. If they were tuned on this data, scores are flattered."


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
    reference, units = setting.reference.name, Units.of(setting)
    openings = {
        "better": "Better than",
        "worse": "Worse than",
        "unclear": "Cannot be told apart from",
    }
    judged = _having(analysis, *openings)
    if judged and not _having(analysis, "better"):
        yield f"No arm is shown to be better than {reference}."
    unit = f", in {units.if_fraction('points of ')}{setting.split} {setting.metric.title}"
    for outcome, opening in openings.items():
        if arms := sorted(_having(analysis, outcome), key=lambda a: -abs(differences[a].mean)):
            sizes = [f"{a.name} ({units.signed(differences[a].mean)})" for a in arms]
            yield f"{opening} {reference}{unit}: {listing(sizes)}."
            unit = ""
    yield from _remedy(analysis, [a for a in _having(analysis, "unclear") if differences[a].joint])
    if seeds_only := [arm for arm in judged if not differences[arm].joint]:
        subject = "This" if seeds_only == judged else f"For {_names(seeds_only)}, this"
        yield (
            f"{subject} rests on the interval over seeds alone, and may not hold on new data: the "
            f"{setting.split} examples are not the same in every seed."
        )


def _unjudged(analysis: Analysis) -> Iterator[str]:
    if identical := _having(analysis, "identical"):
        yield f"The very same runs as {analysis.setting.reference.name}: {_names(identical)}."
    if same := analysis.setting.recipe_is:
        yield f"The best combination found is {same.name} itself, so the recipe has no row."
    unknown = _having(analysis, "unknown")
    if thin := [arm for arm in unknown if analysis.differences[arm].thin]:
        yield f"No verdict on {_names(thin)}: {_why_thin(analysis, thin)}."
        unknown = [arm for arm in unknown if arm not in thin]
    if single := [arm for arm in unknown if analysis.differences[arm].by_seed]:
        yield f"One seed gives no interval, so nothing can be concluded about {_names(single)}."
    if absent := [arm for arm in unknown if arm not in single]:
        yield f"No seed has a result for both the reference and {_names(absent)}."


def _having(analysis: Analysis, *outcomes: str) -> list[ArmResults]:
    return [arm for arm, contrast in analysis.differences.items() if contrast.outcome in outcomes]


def _why_thin(analysis: Analysis, arms: list[ArmResults]) -> str:
    setting = analysis.setting
    groups = min(analysis.differences[arm].groups for arm in arms)
    if setting.has_too_few_classes:
        return "fewer than two classes have enough examples to judge"
    if math.isnan(groups):
        return "the groups of its examples were not stored"
    units = "groups of equal size" if setting.entry.groups else "examples of equal weight"
    return (
        f"the {setting.split} examples count as only {math.floor(10 * groups + 1e-6) / 10:g} "
        f"independent {units}, and an interval that holds needs {FEWEST_GROUPS}"
    )


def _remedy(analysis: Analysis, unclear: list[ArmResults]) -> Iterator[str]:
    """What would narrow the intervals. Whether a difference then shows, nobody can promise."""
    setting, found = analysis.setting, [analysis.differences[arm] for arm in unclear]
    if not found or setting.split != "test":
        return

    units = Units.of(setting)

    def typical(margins: Iterator[float]) -> float:
        return min(statistics.median(margins), 1.0 if units.is_fraction else math.inf)

    def text(margin: float) -> str:
        return f"\N{PLUS-MINUS SIGN}{units.number(margin)}"

    now = typical(own.interval.margin() for own in found if own.interval)
    opening = (
        f"The unclear differences are known to about {text(now)}{units.if_fraction(' points')}."
    )
    if setting.entry.folds:
        yield f"{opening} Folds take no more seeds, so narrowing that takes more data."
        return
    seeds = max(_MORE_SEEDS * setting.reference.planned, 20)
    then = typical(margin_with(own, seeds) for own in found)
    if then < _WORTHWHILE * now:
        searches = " and a search for each" * (setting.entry.search == "shared")
        yield f"{opening} With {seeds} seeds{searches}, expect about {text(then)}."
    else:
        yield f"{opening} More seeds would narrow that little: it takes more test data."


def _other_test_sets(analysis: Analysis) -> Iterator[str]:
    for name in (own.name for own in analysis.setting.entry.further_tests):
        if (view := analysis.on(name)) is None or not _having(view, "better", "worse", "unclear"):
            continue
        reference, units, clauses = view.setting.reference.name, Units.of(view.setting), []
        for outcome in ("better", "worse"):
            sizes = [
                f"{a.name} ({units.signed(view.differences[a].mean)})"
                for a in _having(view, outcome)
            ]
            clauses += [f"{outcome} than {reference}: {listing(sizes)}"] if sizes else []
        yield f"On {name}, {'; '.join(clauses) or f'no arm can be told apart from {reference}'}."


def _small_classes(setting: SettingResults) -> Iterator[str]:
    if names := [setting.entry.classes[label] for label in setting.small_classes]:
        subject = f"Class {names[0]} has" if len(names) == 1 else f"Classes {listing(names)} have"
        effect = (
            f"The table's {setting.metric.title} and the verdict are those of the other classes."
            if setting.scoring.skipped
            else "The verdict says nothing of how the arms do there."
        )
        yield f"{subject} too few {setting.split} examples to judge. {effect}"


def _log_loss(analysis: Analysis) -> Iterator[str]:
    """An arm can give far better probabilities and still be right no more often."""
    setting = analysis.setting
    if not (setting.metric.higher_is_better and setting.entry.classes):  # or it is about a loss
        return
    theirs = setting.reference.values(setting.split, "loss")
    lower = {
        arm: own.mean()
        for arm in _having(analysis, "worse", "unclear")
        if len(own := arm.values(setting.split, "loss")) == len(theirs)
        and (own < theirs).all()
        and own.mean() < _LOWER_LOSS * theirs.mean()
        and arm.entry.changes.get("data") == setting.reference.entry.changes.get("data")
    }
    if lower:
        named = [f"{arm.name} ({lower[arm]:.3g})" for arm in sorted(lower, key=lower.__getitem__)]
        yield (
            f"For probabilities, note that log loss is lower than {setting.reference.name}'s "
            f"{theirs.mean():.3g} in every run of {listing(named)}."
        )


def _losses(setting: SettingResults) -> Iterator[str]:
    def lost(arm: ArmResults) -> str:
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
    word = change(analysis.setting)
    for order, opening in (
        (1, "Clear main effects, averaged over the other factors"),
        (
            2,
            f"Clear interactions, as the {word} of both beyond the sum of their own",
        ),
    ):
        if named := [
            f"{effect.name} ({Units.of(analysis.setting).signed(effect.contrast.mean)})"
            for effect in clear
            if len(effect.factors) == order
        ]:
            yield f"{opening}: {listing(named)}."


def _guessing(analysis: Analysis) -> Iterator[str]:
    setting = analysis.setting
    scored = [arm for arm in setting.arms if arm.scores(setting.split) and not arm.lost]
    results = {arm: own for arm in scored if (own := guessing(setting, arm))[1] is not None}
    if not (scored := list(results)):
        return
    guess = _guess(setting, [chance for chance, _ in results.values()])
    weak = [arm for arm, (_, beaten) in results.items() if not beaten]
    which = "arm" if len(scored) == len(setting.arms) else "arm that can be judged"
    if not weak:
        yield f"Every {which} beats {guess}."
    elif len(weak) == len(scored):
        yield f"No {which} clearly beats {guess}: check the data and the training first."
    else:
        yield f"Not clearly better than {guess}: {_names(weak)}."


def _guess(setting: SettingResults, chances: list[float]) -> str:
    metric = setting.guessed_metric or setting.usual
    if not setting.entry.classes:
        return "guessing the mean"
    texts = sorted({*map(Units().number, chances)}, key=float)
    chance = texts[0] if len(texts) == 1 else f"{texts[0]} to {texts[-1]}"
    return f"guessing{' the largest class' * (metric.chance is None)} ({chance}% {metric.title})"


def _yardsticks(analysis: Analysis) -> Iterator[str]:
    setting, units = analysis.setting, Units.of(analysis.setting)

    def having(outcome: str) -> str:
        leads = analysis.yardsticks.items()
        return listing(
            [f"{y.name} ({units.signed(c.mean)})" for y, c in leads if c.outcome == outcome]
        )

    if better := having("better"):
        yield f"A net may be the wrong tool here. Clearly better than {advised(setting)}: {better}."
    elif level := having("unclear"):
        yield f"No need for a net is shown. Cannot be told apart from {advised(setting)}: {level}."
    elif worse := having("worse"):
        yield f"A net is worth its cost here. Clearly worse than {advised(setting)}: {worse}."


def _recommendation(analysis: Analysis) -> Iterator[str]:
    setting, units = analysis.setting, Units.of(analysis.setting)
    if (arm := setting.recommended) is None:
        return
    parts = [] if arm.entry.in_words else [*map(written, arm.parts)]
    named = arm.name + f", with {listing(parts, most=20)}" * bool(parts)
    if arm.lost:
        yield f"Validation data chose {named}, but it lost runs: do not rely on it."
        return
    scores = {own: v for own in setting.arms if (v := own.entry.validation) is not None}
    percent = units.if_fraction("%")
    shown = {own: f"{own.name} ({units.number(scores[own])}{percent})" for own in scores}
    merits = {own: setting.scoring.sign * score for own, score in scores.items()}
    yield f"Recommended, on validation data alone: {named if parts else shown.get(arm, named)}."
    if arm in merits and merits[best := max(merits, key=merits.__getitem__)] > merits[arm]:
        side = "higher" if setting.metric.higher_is_better else "lower"
        yield f"There, {shown[best]} scored {side}, but not clearly, and {arm.name} is simpler."
    if any(own.entry.changes.get("data") != arm.entry.changes.get("data") for own in setting.arms):
        yield "Only arms with the same data took part in that choice."
    contrast = analysis.differences.get(arm)
    if contrast and contrast.outcome in ("worse", "unclear"):
        yield f"The comparison above does not confirm that {arm.name} helps."


def _recipe(setting: SettingResults) -> Iterator[str]:
    """Its name says nothing of what it holds, and only the recommended arm is spelled out."""
    recipe = setting.recipe
    if (
        recipe
        and recipe.entry.runs
        and not (recipe is setting.recommended and recipe.entry.methods)
    ):
        methods = listing([*map(written, recipe.entry.methods)] or ["no method at all"], most=20)
        if setting.entry.folds:
            yield f"On all the data, the recipe came to {methods}. Its row has each fold's own."
        else:
            yield f"The recipe's most typical form is {methods}."


def _names(arms: list[ArmResults]) -> str:
    return listing([arm.name for arm in arms])
