"""Study files: reading one, and writing the recipe that a study found as one."""

import dataclasses
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from regulax.config.forms import to_form, written
from regulax.data import Data
from regulax.errors import InputError
from regulax.models import Pretrained
from regulax.study.study import RECIPE, Spec, Study
from regulax.training.metrics import NAMED, Metric

_HEADER = '''"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

{imports}import regulax as rx
'''
_FLATTERED = "\n# These values were chosen on all of this data, so any score on it flatters them.\n"


def read_study(path: str | Path) -> Study:
    """The `study` in a Python file, or for `file.py:name` another variable.

    Modules beside the file can be imported, as in a script.
    """
    stem, marker, variable = str(path).rpartition(".py:")
    file, variable = (Path(f"{stem}.py"), variable) if marker else (Path(path), "study")
    if not file.is_file():
        raise InputError(f"There is no study file {file}.")
    whole = file.resolve()
    sys.path.insert(0, str(whole.parent))
    try:
        # Under a name that cannot be imported, its classes travel to workers by value.
        study = runpy.run_path(str(whole), run_name="__study__").get(variable)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(whole)]
        place = f"{file}, line {lines[-1]}" if lines else str(file)
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place}: {kind}{error}") from error
    if not isinstance(study, Study):
        raise InputError(f"{file} must define `{variable} = rx.Study(...)`.")
    name = file.stem if variable == "study" else f"{file.stem}-{variable}"
    return study if study.name else dataclasses.replace(study, name=name)


class Winners(NamedTuple):
    """What one setting of a study came to."""

    specs: dict[str, Spec]  # by arm, with the recipe among them
    metric: Metric


def recipe_file(study: Study, settings: Sequence[Winners]) -> str:
    own: set[str] = set()  # the names of the user's classes and functions

    def qualified(code: Any) -> str:
        package, _, rest = f"{code.__module__}.".partition(".")
        if package != "regulax":
            own.add(code.__name__)
            return code.__name__
        return f"rx.models.{code.__name__}" if rest.startswith("models.") else f"rx.{code.__name__}"

    def python(value: Any) -> str:
        source = getattr(value, "source", None) if isinstance(value, Data | Pretrained) else ""
        test = getattr(value, "test", None) if isinstance(value, Data) else None
        is_dealt = isinstance(getattr(value, "folds", 0), int)
        if not (isinstance(source, str) and isinstance(test, str | None) and is_dealt):
            own.add("your_data")
            return "your_data()"
        for field, path in {"source": source, "test": test}.items():
            if path and Path(path).exists():  # the file may be run from another folder
                value = dataclasses.replace(value, **{field: str(Path(path).resolve())})
        return written(to_form(value, name=qualified))

    lines, kinds = [], ("data", "model", "training")
    for number, (specs, metric) in enumerate(settings, 1):
        recipe = specs[RECIPE]
        lines += ["", "study = rx.Study(" if number == 1 else f"study_{number} = rx.Study("]
        lines += [*(f"    {kind}={python(getattr(recipe, kind))}," for kind in kinds), "    arms={"]
        for name, spec in specs.items():
            methods = "".join(f"{'':16}{python(method)},\n" for method in spec.regularizers)
            parts = [f"(\n{methods}{'':12})" if methods else "()"]
            changed = (kind for kind in kinds if getattr(spec, kind) != getattr(recipe, kind))
            parts += [f"{kind}={python(getattr(spec, kind))}" for kind in changed]
            lines += [f"{'':8}{name!r}: rx.Arm(", *(f"{'':12}{p}," for p in parts), f"{'':8}),"]
        judge = python(metric.name if type(metric) in NAMED.values() else metric)
        lines += ["    },", f"    seeds={study.seeds!r},", f"    metric={judge},"]
        lines += [f"    decision={study.decision!r},"] * (study.decision != Study.decision)
        lines += [f"    refit={study.refit},", ")"]
    body = "".join(f"{line}\n" for line in lines)
    imports = "".join(f"import {name}\n" for name in ("functools", "optax") if f"{name}." in body)
    needs = f"\n# Import or define: {', '.join(sorted(own))}\n" if own else ""
    warning = _FLATTERED if any(specs[RECIPE].data.folds for specs, _ in settings) else ""
    return _HEADER.format(imports=imports) + needs + warning + body
