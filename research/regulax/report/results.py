"""The results of a study, from its folder alone."""

import copy
import io
from functools import cached_property

import pandas as pd
from rich.console import Console, ConsoleOptions, RenderResult

from regulax.analysis import frames, predictions
from regulax.analysis.contrasts import analyse
from regulax.analysis.evidence import load
from regulax.config.layout import Layout
from regulax.errors import InputError
from regulax.places import Where
from regulax.report import protocol, verdict
from regulax.report.formats import page, terminal
from regulax.store.examples import SettingExamples
from regulax.store.folder import Folder
from regulax.store.manifest import check_layout
from regulax.store.record import Record


class Results:
    """Frames, a verdict and records. Prints as a table, in a terminal or a notebook."""

    def __init__(self, folder: Folder, reference: str | None = None) -> None:
        self.path = folder.path
        self.manifest = folder.read_manifest()
        self._settings = load(folder, self.manifest, reference)
        self._arms = [arm for setting in self._settings for arm in setting.arms]
        self.analyses = [analyse(setting) for setting in self._settings]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per reported run that has a record."""
        return frames.runs(self._settings)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per setting and arm."""
        return frames.table(self.analyses)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row per main effect and two-way interaction; empty unless the design is factorial."""
        return frames.effects(self.analyses)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per setting, arm, test set and metric, with its difference from the reference."""
        return frames.scores(self.analyses)

    @cached_property
    def across(self) -> pd.DataFrame:
        """With several settings, a row per arm and test set over all of them."""
        return frames.standings(self.analyses)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """A row per setting and arm, with the time and FLOPs of a run."""
        return frames.cost(self._settings)

    @cached_property
    def budgets(self) -> pd.DataFrame:
        """A row per setting, tuned arm and number of trials, with the best score to expect."""
        return frames.budgets(self._settings)

    @property
    def protocol(self) -> str:
        """A paragraph for a paper's section on methods."""
        return protocol.paragraph(self.manifest, self.analyses)

    def laid_out(self, layout: Layout) -> "Results":
        """The same results, for `report.write` to make another `paper.tex` of."""
        other = copy.copy(self)
        other.manifest = self.manifest.but(layout=layout)
        check_layout(other.manifest)
        return other

    @cached_property
    def yardsticks(self) -> pd.DataFrame:
        """For a table, a row for the linear model and one for gradient boosting."""
        return frames.yardsticks(self.analyses)

    @cached_property
    def classes(self) -> pd.DataFrame:
        """A row per setting, arm and class."""
        return frames.classes(self._settings)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per tested example, for the reference and the recommended arm.

        It is empty for a study that is unfinished, untested, exported or of format 1.
        """
        pairs = zip(self._settings, self._examples, strict=True)
        return predictions.frame([(setting, own) for setting, own in pairs if own])

    @cached_property
    def _examples(self) -> list[SettingExamples | None]:
        """The stored names and photos of each setting."""
        stored = Folder(self.path).examples() if self.finished else None
        return [stored.of(own.entry) if stored else None for own in self._settings]

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row per run and evaluated epoch."""
        return frames.history(self._settings)

    @cached_property
    def verdict(self) -> list[str]:
        """Plain sentences. With several settings, each begins with the name of its own."""
        named = len(self.analyses) > 1
        return verdict.status(self._settings) + [
            f"{analysis.setting.name}: {sentence}" if named else sentence
            for analysis in self.analyses
            for sentence in verdict.findings(analysis)
        ]

    @property
    def failures(self) -> int:
        """How many rows of `runs` diverged or failed."""
        return sum(len(arm.lost) for arm in self._arms)

    @property
    def finished(self) -> bool:
        """Whether every reported run has a record, of whatever status."""
        return all(len(arm.records) == arm.planned for arm in self._arms)

    def record(self, arm: str, seed: int, setting: str | None = None) -> Record:
        """The record of one run, with its `history`, `measures` and `traceback`.

        Args:
            arm, seed: Which run.
            setting: Needed where the study has several.
        """
        settings = {own.name: own for own in self._settings}
        if setting is None and len(settings) == 1:
            (setting,) = settings
        if setting is None or setting not in settings:
            raise InputError(f"Give a setting out of {list(settings)}, not {setting!r}.")
        if (found := settings[setting].named(arm)) is None:
            names = [own.name for own in settings[setting].arms]
            raise InputError(f"Give an arm out of {names}, not {arm!r}.")
        if seed not in found.records:
            raise InputError(f"{arm!r} has records for seeds {list(found.records)}, not {seed!r}.")
        return found.records[seed]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from terminal.render(self.analyses, options.max_width)

    def _repr_html_(self) -> str:
        return page.notebook(self.analyses)

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=100, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


def read(path: Where, reference: str | None = None) -> Results:
    """The results of a study, finished or not, from its records alone.

    Args:
        path: The study's folder.
        reference: The arm that the others are compared with. By default the first.
    """
    return Results(Folder(path), reference)
