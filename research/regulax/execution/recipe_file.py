"""The recipe that a study found, as a study file."""

import dataclasses
import re
from pathlib import Path

import regulax
from regulax.config.forms import as_python
from regulax.execution.column import Column
from regulax.study.spec import Spec
from regulax.study.study import RECIPE, Study

_HEADER = '''"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

{imports}import regulax as rx
'''
_FLATTERED = "\n# These values were chosen on all of this data, so any score on it flatters them.\n"
# A quoted text, which stays as it is, or else a name that is called.
_CALLS = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(?<![.\w])(\w+)(?=\()""")


def recipe_file(study: Study, columns: list[Column]) -> str | None:
    found = [column for column in columns if RECIPE in column.exported]
    if not study.recipe or not found:
        return None
    missing: set[str] = set()
    studies = [_CALLS.sub(lambda m: _qualified(m, missing), _study(study, c)) for c in found]
    names = ["study", *(f"study_{number}" for number in range(2, len(found) + 1))]
    needs = f"\n# Import or define: {', '.join(sorted(missing))}\n" if missing else ""
    needs += _FLATTERED * any(column.final for column in found)
    used = [module for module in ("functools", "optax") if f"{module}." in "".join(studies)]
    header = _HEADER.format(imports="".join(f"import {module}\n" for module in used))
    return header + needs + "".join(f"\n{n} = {s}\n" for n, s in zip(names, studies, strict=True))


def _study(study: Study, column: Column) -> str:
    wanted = (next(iter(column.arms)), column.recommended, RECIPE)
    specs = {n: own.chosen[n].spec for n, own in column.exported.items() if n in wanted}
    recipe = specs[RECIPE]
    arms = "".join(f"        {name!r}: {_arm(spec, recipe)},\n" for name, spec in specs.items())
    return (
        f"Study(\n    data={_data(recipe)},\n    model={as_python(recipe.model)},\n"
        f"    training={recipe.training!r},\n    arms={{\n{arms}    }},\n"
        f"    seeds={study.seeds!r},\n    metric={column.metric!r},\n    refit={study.refit},\n)"
    )


def _arm(spec: Spec, recipe: Spec) -> str:
    methods = "".join(f"                {method!r},\n" for method in spec.regularizers)
    lines = [f"(\n{methods}            )" if methods else "()"]
    texts = {"model": as_python(spec.model), "training": repr(spec.training), "data": _data(spec)}
    lines += [f"{n}={text}" for n, text in texts.items() if getattr(spec, n) != getattr(recipe, n)]
    return "Arm(\n" + "".join(f"            {line},\n" for line in lines) + "        )"


def _data(spec: Spec) -> str:
    source = spec.data.source
    if not isinstance(source, str):
        return "your_data()"
    # The file may be run from another folder.
    whole = str(Path(source).resolve()) if Path(source).exists() else source
    return repr(dataclasses.replace(spec.data, source=whole))


def _qualified(match: re.Match[str], missing: set[str]) -> str:
    name = match[2]
    if name in regulax.models.__all__:
        return f"rx.models.{name}"
    if name in regulax.__all__:
        return f"rx.{name}"
    missing.update([name] if name else [])
    return match[0]
