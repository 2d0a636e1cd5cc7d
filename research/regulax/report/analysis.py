"""Everything that is computed about one setting, once, for all tables, words and figures."""

from dataclasses import dataclass

from regulax.analysis import contrasts
from regulax.analysis.contrasts import Effect
from regulax.analysis.evidence import ArmResults, SettingResults
from regulax.report.flags import Flag, flags
from regulax.stats.paired import Contrast, adjusted


@dataclass(frozen=True)
class Analysis:
    setting: SettingResults
    differences: dict[ArmResults, Contrast]  # every arm but the reference
    effects: list[Effect]
    flags: list[Flag]
    headline: Contrast | None  # with folds, what following the recommendation gains

    @property
    def decimals(self) -> int:
        """For percentages and points: a second decimal means something only on large splits."""
        return 2 if self.setting.entry.sizes.get(self.setting.split, 0) >= 5000 else 1


def analyse(setting: SettingResults) -> Analysis:
    whole = setting.procedure
    headline = adjusted([contrasts.gain(setting, whole)])[0] if whole else None
    differences, effects = contrasts.differences(setting), contrasts.effects(setting)
    return Analysis(setting, differences, effects, flags(setting), headline)
