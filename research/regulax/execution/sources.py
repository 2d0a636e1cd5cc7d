"""The user's own code: telling it from libraries, and sending it to workers and to clusters."""

import contextlib
import functools
import os
import shutil
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import jax

PACKAGE = Path(__file__).resolve().parents[1]
_LARGEST_FILE = 2**20  # beyond that it is data, which stays where it is


def local_modules() -> dict[str, Path]:
    """The files of the loaded modules that belong neither to Python nor to an installed package."""
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    return {
        name: Path(file).resolve()
        for name, file in files.items()
        if isinstance(file, str) and not _in_library(file) and Path(file).is_file()
    }


@functools.cache
def _in_library(file: str) -> bool:
    path = os.path.realpath(file)  # as text, which for thousands of modules is far quicker
    return f"{os.sep}site-packages{os.sep}" in path or path.startswith(_libraries())


@functools.cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@contextlib.contextmanager
def neighbours_by_value() -> Iterator[None]:
    """Send the modules beside the study as they are here: imported anew, they could differ."""
    home, known = Path(sys.path[0]).resolve(), cloudpickle.list_registry_pickle_by_value()
    neighbours = [
        sys.modules[name]
        for name, file in local_modules().items()
        if name not in ("regulax", "__main__", *known)
        and sys.modules[name].__name__ == name
        and file in (home / f"{name}.py", home / name / "__init__.py")
    ]
    for module in neighbours:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in neighbours:
            cloudpickle.unregister_pickle_by_value(module)


def snapshot(target: Path) -> None:
    """Copy local modules and packages, and all modules beside the study, for late imports."""

    def is_code(path: Path) -> bool:
        if path.is_dir():
            return any(path.glob("*.py")) or path.name == "templates"
        return path.exists() and path.stat().st_size <= _LARGEST_FILE

    def skipped(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name.startswith(".") or not is_code(Path(folder, name))]

    target.mkdir(parents=True)
    for sibling in Path(sys.path[0]).glob("*.py"):
        shutil.copy(sibling, target)
    for name, file in local_modules().items():
        if name.startswith("__"):
            continue
        place = target.joinpath(*name.split("."))
        place.parent.mkdir(parents=True, exist_ok=True)
        if file.stem != "__init__":
            shutil.copy(file, place.with_suffix("".join(file.suffixes)))
        elif not (place / "__init__.py").exists():
            shutil.copytree(file.parent, place, ignore=skipped, dirs_exist_ok=True)


def failure(error: BaseException) -> dict[str, Any]:
    """An exception in a run's code, as a line for the table and a traceback for the record."""
    line = f"{type(error).__name__}: {error}".splitlines()[0][:300]
    if isinstance(error, jax.errors.TracerBoolConversionError):
        line += " Floats are traced: use jnp.where instead of if."
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = frame.filename
        if not (file[0] == "<" or _in_library(file) or PACKAGE in Path(file).resolve().parents):
            line += f" ({Path(file).name}, line {frame.lineno})"
            break
    return {"error": line, "traceback": "".join(traceback.format_exception(error))}
