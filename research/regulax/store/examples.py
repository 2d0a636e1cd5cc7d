"""examples.json: the names and photos that a report shows, so that it never needs the data.

They are kept apart from the records and the manifest, which get exported and shared.
"""

import hashlib
import json
from typing import Literal

from regulax.store.manifest import SettingEntry
from regulax.store.record import FORMAT, Stored


class Names(Stored):
    """The tested examples of the arms that share a data set."""

    arms: list[str]
    classes: list[str]
    # For each `Scores.examples`, paths or row numbers, in the order of the record's predictions.
    examples: dict[str, list[int] | list[str]]


class Thumbnail(Stored):
    kind: Literal["png", "jpeg"]  # a small image is kept whole, as PNG
    text: str  # base64


class Photo(Stored):
    """One example in a gallery."""

    place: str
    copies: int  # further examples with the same pixels and label
    label: str
    predicted: str
    probability: float  # for a suspect, of its label; for a mistake, of the prediction
    thumbnail: Thumbnail


class Gallery(Stored):
    suspects: list[Photo]
    mistakes: list[Photo]  # without those among the suspects
    examples: int  # in the data set
    checked: int  # those that some run held out
    accuracy: float  # of the runs, on those
    scored: int  # the examples that the mistakes come from
    wrong: int  # all mistakes among them


class SettingExamples(Stored):
    basis: str
    names: list[Names]
    gallery: Gallery | None  # for images


class StudyExamples(Stored):
    format: int = FORMAT
    settings: list[SettingExamples]

    def of(self, setting: SettingEntry) -> SettingExamples | None:
        """A setting's examples, or None if they were stored for another table."""
        wanted = basis(setting)
        return next((stored for stored in self.settings if stored.basis == wanted), None)


def basis(setting: SettingEntry) -> str:
    """A digest of the data, runs and choices that a setting's examples follow from."""
    arms = [(a.name, a.runs, [keys.get("test") for keys in a.tests.values()]) for a in setting.arms]
    choices = setting.metric.key, setting.recommended, setting.recommended_by_seed
    text = json.dumps([setting.name, setting.fingerprint, arms, choices])
    return hashlib.sha256(text.encode()).hexdigest()[:20]
