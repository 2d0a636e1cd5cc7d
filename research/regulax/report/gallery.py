"""The words around a report's photos."""

from dataclasses import dataclass

from regulax.analysis.evidence import SettingResults
from regulax.analysis.predictions import advised_runs, once_each
from regulax.store.examples import Gallery, Photo
from regulax.wording import counted

_WEAK = 0.8  # an accuracy below which a model's own mistakes crowd the suspects


@dataclass(frozen=True)
class Wall:
    """Photos under a heading."""

    kind: str
    title: str
    caption: str
    photos: list[Photo]


def walls(setting: SettingResults, gallery: Gallery | None) -> list[Wall]:
    if gallery is None:
        return []
    doubts, errors = _of_suspects(setting, gallery), _of_mistakes(setting, gallery)
    return [
        Wall("suspects", "Labels most likely to be wrong", doubts, gallery.suspects),
        Wall("mistakes", "Most confident mistakes", errors, gallery.mistakes),
    ]


def chance(probability: float) -> str:
    """Rounding never makes it look certain."""
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _of_suspects(setting: SettingResults, gallery: Gallery) -> str:
    if gallery.checked == gallery.examples:
        share = f"All {gallery.examples:,} labels were checked"
    else:
        percent = 100 * gallery.checked // gallery.examples or "under 1"
        share = f"{gallery.checked:,} of the {gallery.examples:,} labels ({percent}%) were checked"
    sentences = [f"{share}, by runs of {_arm(setting)} that had not trained on them."]
    if setting.split != "test":
        sentences.append("No test score was used.")
    elif not setting.entry.folds and gallery.checked < gallery.examples:
        sentences.append("To check the rest, use --folds.")
    if not gallery.suspects:
        return " ".join([*sentences, "None is in doubt."])
    sentences.append("These got the lowest mean probability, which stands beside the label.")
    if gallery.accuracy < _WEAK:
        sentences.append(
            f"The runs agree with only {gallery.accuracy:.0%} of the labels, so expect many of "
            "these to be the model's fault."
        )
    else:
        sentences.append("A hard example ranks like a wrong label, so look before you change one.")
    return " ".join(sentences)


def _of_mistakes(setting: SettingResults, gallery: Gallery) -> str:
    (_, seed), *_ = once_each(setting, advised_runs(setting))
    run = "The runs" if setting.entry.folds else f"Seed {seed}"
    examples = counted(gallery.scored, f"{setting.split} example")
    count = f"{run} of {_arm(setting)} got {gallery.wrong:,} of {examples} wrong."
    if gallery.mistakes:
        rest = ", apart from the photos above" * bool(gallery.suspects)
        return f"{count} These predictions had the highest probability{rest}."
    return f"{count} The photos above show every one." if gallery.wrong else count


def _arm(setting: SettingResults) -> str:
    first, *others = {arm.name for arm, _ in advised_runs(setting)}
    return "each fold's recommended arm" if others else first
