"""Taking tuned values from a finished study, in place of trials."""

import re
from pathlib import Path
from typing import Any

from regulax.errors import InputError
from regulax.execution.recipe import variant
from regulax.execution.table import Column
from regulax.execution.tuning import Row
from regulax.store.folder import Folder
from regulax.store.manifest import ArmEntry, RangeEntry
from regulax.study.arms import Arm
from regulax.study.ranges import Choice
from regulax.study.source import as_python
from regulax.study.spec import Spec
from regulax.study.study import RECIPE


def adopt(column: Column, source: str | Path, with_recipe: bool) -> None:
    """Fix each row at the values that `source` chose for the row of that name."""
    folder = Folder(source)
    settings = {setting.name: setting.arms for setting in folder.read_manifest().settings}
    entries = {entry.name: entry for entry in settings.get(column.setting.name, [])}

    def entry(name: str) -> ArmEntry:
        if name not in entries or not entries[name].runs:
            raise InputError(
                f"{source} has chosen no values for the arm {name!r} of {column.setting.name!r}."
            )
        return entries[name]

    column.rows = [
        _fixed(row, entry(row.name), folder) if row.spec.slots or row.name in entries else row
        for row in column.rows
    ]
    if with_recipe:
        column.rows.append(_recipe(column.rows, entry(RECIPE), folder))


def _fixed(row: Row, entry: ArmEntry, folder: Folder) -> Row:
    slots, values = row.spec.slots, dict[str, Any]()
    for name, tuned in entry.ranges.items():
        # The manifest leaves out the optimizer's name, and holds other values than numbers as text.
        path = name if name.partition(".")[0] in row.spec.parts else f"optimizer.{name}"
        among = slots[path].range if path in slots else None
        options = among.options if isinstance(among, Choice) else ()
        named = (option for option in options if as_python(option) == tuned.chosen)
        values[path] = next(named, tuned.chosen)
    try:
        spec = row.spec.fixed(values)
    except InputError as error:
        raise InputError(f"Arm {row.name!r} no longer fits its chosen values: {error}") from None
    if (open_paths := slots.keys() - values.keys()) and not _is_on_record(spec, entry, folder):
        raise InputError(
            f"{folder.path} chose no {min(open_paths)} for the arm {row.name!r}. "
            "Write the value that it had in place of the range."
        )
    return Row(row.name, row.arm, spec, adopted=entry.ranges)


def _recipe(rows: list[Row], entry: ArmEntry, folder: Folder) -> Row:
    """A recipe is some row with other rows' methods and another rate: find the one on record."""
    known = {as_python(method): method for row in rows for method in row.spec.regularizers}
    texts = _recorded(entry, folder).get("regularizers", ())
    methods = tuple(known[text] for text in texts if text in known)
    rates: list[Any] = [trial.values["learning_rate"] for trial in entry.trials]
    rates += [tuned.chosen for tuned in entry.ranges.values()]
    for rate in set(rates):
        for row in rows:
            if _is_on_record(spec := variant(row.spec, methods, rate), entry, folder):
                adopted = {"learning_rate": RangeEntry(text="the recipe's search", chosen=rate)}
                return Row(RECIPE, Arm(methods), spec, adopted=adopted)
    raise InputError(
        f"The recipe in {folder.path} cannot be made from this study's arms: run its recipe.py."
    )


def _recorded(entry: ArmEntry, folder: Folder) -> dict[str, Any]:
    return next((r.settings for r in map(folder.read_record, entry.runs.values()) if r), {})


def _is_on_record(spec: Spec, entry: ArmEntry, folder: Folder) -> bool:
    """Apart from the data and the epochs, which a rerun may change."""

    def essence(settings: dict[str, Any]) -> str:
        parts = [settings.get(name) for name in ("model", "training", "regularizers")]
        return re.sub(r"\bepochs=\d+|, ", "", str(parts))

    return essence(spec.described()) == essence(_recorded(entry, folder))
