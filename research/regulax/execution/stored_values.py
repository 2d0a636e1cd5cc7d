"""Taking tuned values from a finished study, in place of trials."""

import itertools
from collections.abc import Mapping
from typing import Any

from regulax.config.forms import Form, to_form
from regulax.config.ranges import Choice
from regulax.errors import InputError
from regulax.execution.entries import value_form
from regulax.execution.setting_plan import SettingPlan
from regulax.places import Where
from regulax.store import migrations
from regulax.store.folder import Folder
from regulax.store.manifest import ArmEntry, SettingEntry
from regulax.study.study import RECIPE, Spec
from regulax.tuning.recipe import variant
from regulax.tuning.staged import Trial


def stored_setting(source: Where, name: str) -> SettingEntry | None:
    settings = Folder(source).read_manifest().settings
    return next((setting for setting in settings if setting.name == name), None)


def adopt(plan: SettingPlan, source: Where, with_recipe: bool) -> None:
    """Give each arm, in each replicate, the values that `source` chose for that name and seed."""
    folder, fingerprint = Folder(source), plan.datasets.load(plan.setting.data).fingerprint
    setting = stored_setting(source, plan.setting.name)
    entries = {entry.name: entry for entry in setting.arms} if setting else {}
    is_old = folder.read_manifest().format == 1
    implied = {name: migrations.implied_values(entry) for name, entry in entries.items() if is_old}
    folds = [replicate.seed for replicate in plan.scored if plan.final]
    if setting and any(entry.ranges for entry in entries.values()):
        # Other data is dealt into other folds.
        dealt = setting.fingerprint, setting.data.get("fields", {}).get("folds")
        is_dealt_alike = dealt == (fingerprint, to_form(plan.setting.data.folds))
        if setting.folds != folds or (folds and not is_dealt_alike):
            raise InputError(
                f"{source} had other folds, seeds or data (folds={len(setting.folds)}), so its "
                "values were chosen on examples that this study would test. Use the same ones, or "
                "tune again."
            )
    for name in [*plan.arms, RECIPE] if with_recipe else plan.arms:
        spec, entry = plan.space.specs.get(name), entries.get(name, ArmEntry(name=name))
        if not entry.runs and (spec is None or spec.slots or name in entries):
            raise InputError(
                f"{source} has chosen no values for the arm {name!r} of {plan.setting.name!r}."
            )
        for replicate in plan.replicates:
            seed = replicate.seed if replicate.seed in entry.runs else entry.exported_seed
            values = {key: r.by_seed.get(seed or 0, r.chosen) for key, r in entry.ranges.items()}
            runs = (run for its_seed, run in entry.runs.items() if seed in (None, its_seed))
            recorded = next((r.settings for r in map(folder.read_record, runs) if r), {})
            if spec is None:
                fixed = _recipe(_ingredients(plan, entries, seed, implied), entry, values, recorded)
            else:
                fixed = _fixed(spec, name, implied.get(name, {}) | values)
                missing = spec.slots.keys() - {_path(spec, key) for key in values}
                if missing and not _is_on_record(fixed, recorded):
                    raise InputError(
                        f"{source} chose no {min(missing)} for the arm {name!r}. "
                        "Write the value that it had in place of the range."
                    )
            replicate.chosen[name] = Trial({}, fixed)
            if entry.ranges and replicate.seed not in entry.runs:
                plan.way = "once"
        exported = (r for r in plan.replicates if r.seed == entry.exported_seed)
        plan.exported[name] = replicate = next(exported, plan.replicates[-1])
        plan.adopted[name] = {
            key: tuned.but(chosen=tuned.by_seed.get(replicate.seed, tuned.chosen))
            for key, tuned in entry.ranges.items()
        }


def _path(spec: Spec, key: str) -> str:
    """A range's path, from a key of the manifest, which leaves out the optimizer's name."""
    return key if key.partition(".")[0] in spec.parts else f"optimizer.{key}"


def _fixed(spec: Spec, arm: str, stored: Mapping[str, Any]) -> Spec:
    values = {}
    for key, value in stored.items():
        slot = spec.slots.get(path := _path(spec, key))
        options = slot.range.options if slot and isinstance(slot.range, Choice) else ()
        values[path] = next((option for option in options if value_form(option) == value), value)
    try:
        return spec.fixed(values)
    except InputError as error:
        raise InputError(f"Arm {arm!r} no longer fits its chosen values: {error}") from None


def _ingredients(
    plan: SettingPlan, entries: Mapping[str, ArmEntry], seed: int | None, implied: dict[str, Any]
) -> list[Spec]:
    """The arms as they were chosen, and as the search behind that seed tried them."""
    return [r.chosen[name].spec for r in plan.replicates for name in plan.arms] + [
        _fixed(spec, name, implied.get(name, {}) | trial.values)
        for name, spec in plan.space.specs.items()
        for trial in (entries[name].trials if name in entries else ())
        if trial.seed in (None, seed)
    ]


def _recipe(
    arms: list[Spec], entry: ArmEntry, values: Mapping[str, Any], recorded: dict[str, Any]
) -> Spec:
    """A recipe is some arm with other arms' methods and another rate: find the one on record."""
    known = [method for spec in arms for method in spec.regularizers]
    forms = to_form(known)
    methods = tuple(known[forms.index(f)] for f in recorded.get("regularizers", ()) if f in forms)
    rates: list[Any] = [*values.values(), *(t.values["learning_rate"] for t in entry.trials)]
    for rate, arm in itertools.product(dict.fromkeys(rates), arms):
        if _is_on_record(spec := variant(arm, methods, rate), recorded):
            return spec
    raise InputError("The table's recipe cannot be made from this study's arms: run its recipe.py.")


def _is_on_record(spec: Spec, recorded: dict[str, Any]) -> bool:
    """Whether a spec is the recorded one, but for the data and epochs, which a rerun may change."""

    def essence(settings: dict[str, Form]) -> list[Form]:
        training = settings.get("training", {}).get("fields", {}) | {"epochs": None}
        return [settings.get("model"), training, settings.get("regularizers")]

    return essence(spec.as_forms()) == essence(recorded)
