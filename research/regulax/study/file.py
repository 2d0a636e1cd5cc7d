"""Reading a study file."""

import dataclasses
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from regulax.errors import InputError
from regulax.study.study import Study


def read_study(path: str | Path) -> Study:
    """The `study` in a Python file, or for `file.py:name` another variable.

    Modules beside the file can be imported, as in a script.
    """
    file, variable = split_variable(path)
    if not file.is_file():
        raise InputError(f"There is no study file {file}.")
    study = _execute(file).get(variable)
    if not isinstance(study, Study):
        raise InputError(f"{file} must define `{variable} = rx.Study(...)`.")
    name = file.stem if variable == "study" else f"{file.stem}-{variable}"
    return study if study.name else dataclasses.replace(study, name=name)


def split_variable(path: str | Path) -> tuple[Path, str]:
    file, marker, variable = str(path).rpartition(".py:")
    return (Path(f"{file}.py"), variable) if marker else (Path(path), "study")


def _execute(file: Path) -> dict[str, Any]:
    whole = file.resolve()
    sys.path.insert(0, str(whole.parent))
    try:
        # Under a name that cannot be imported, its classes travel to workers by value.
        return runpy.run_path(str(whole), run_name="__study__")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(whole)]
        place = f"{file}, line {lines[-1]}" if lines else str(file)
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place}: {kind}{error}") from error
