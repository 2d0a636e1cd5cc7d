"""A digest of Python code that runs on the host, where no trace can see it.

It follows the globals, closures, classes and modules that the code names, down to installed
libraries, which count by name. Comments, docstrings, line numbers and paths are no part of it.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice)
_SPECIAL_METHODS = ("__init__", "__post_init__", "__call__", "__getitem__")


def code_digest(*roots: Any) -> str:
    """Only what some code names is read from a module, so the walk repeats until none is new."""
    names: set[str] = set()
    while True:
        known = len(names)
        words = list(_Walk(names).words(roots))
        if len(names) == known:
            return hashlib.sha256("\0".join(words).encode(errors="replace")).hexdigest()


@functools.cache
def _library_folders() -> tuple[Path, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return tuple(Path(folder).resolve() for folder in folders)


def is_installed(module: str) -> bool:
    """Whether a module belongs to Python or to an installed package, and so is not being edited."""
    if module in sys.builtin_module_names:
        return True
    file = None if module == "__main__" else getattr(sys.modules.get(module), "__file__", None)
    return file is not None and in_library(file)


@functools.cache
def in_library(file: str) -> bool:
    path = Path(file).resolve()
    return "site-packages" in path.parts or any(map(path.is_relative_to, _library_folders()))


def _is_opaque(module: str | None) -> bool:
    return module is not None and module.split(".")[0] != "regulax" and is_installed(module)


def _is_own(path: str, value: Any) -> bool:
    return path.startswith("regulax.") and sys.modules.get(path, ...) is value


class _Walk:
    def __init__(self, names: set[str]) -> None:
        self._names = names
        self._seen: dict[int, Any] = {}

    def words(self, value: Any) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted("\0".join(_Walk(self._names).words(item)) for item in value)
        elif isinstance(value, tuple):
            yield f"({len(value)}"
            for item in value:
                yield from self.words(item)
        elif hasattr(value, "__array__") and not isinstance(value, type | types.ModuleType):
            yield hashlib.sha256(repr(np.asarray(value).tolist()).encode()).hexdigest()
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield from self.words(self._parts(value))

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, list):
            return tuple(value)
        if isinstance(value, dict | types.MappingProxyType):
            return tuple(value.items())
        if isinstance(value, types.ModuleType):
            used = [] if _is_opaque(value.__name__) else sorted(self._names & set(vars(value)))
            # Which of regulax's submodules are attributes yet differs between processes.
            used = [n for n in used if not _is_own(f"{value.__name__}.{n}", getattr(value, n))]
            return value.__name__, *(getattr(value, name) for name in used)
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property | functools.cached_property):
            return (getattr(value, "fget", None), getattr(value, "func", None))
        if isinstance(value, types.CodeType):
            return tuple((i.opname, i.argval) for i in _instructions(value))
        if isinstance(value, types.FunctionType) and not _is_opaque(
            value.__globals__.get("__name__")
        ):
            return self._function(value)
        if isinstance(value, type):
            return _class(value)
        if inspect.getattr_static(value, "__wrapped__", None) is not None:
            return (value.__wrapped__,)
        if not _is_opaque(type(value).__module__) or isinstance(value, types.SimpleNamespace):
            slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
            return type(value), getattr(value, "__dict__", None), *slots
        return (re.sub("0x[0-9a-f]+", "", repr(value)),)

    def _function(self, function: types.FunctionType) -> tuple[Any, ...]:
        instructions = list(_all_instructions(function.__code__))
        self._names.update(i.argval for i in instructions if isinstance(i.argval, str))
        used: list[Any] = [function.__code__, function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                used.append(cell.cell_contents)
        for place, instruction in enumerate(instructions):
            if instruction.opname == "LOAD_GLOBAL":
                used.append(function.__globals__.get(instruction.argval))
            elif instruction.opname == "IMPORT_NAME":
                level, members = (i.argval for i in instructions[place - 2 : place])
                with contextlib.suppress(Exception):  # an optional library may fail in any way
                    used.append(
                        __import__(instruction.argval, function.__globals__, {}, members, level)
                    )
        return tuple(used)


def _class(cls: type) -> tuple[Any, ...]:
    if _is_opaque(cls.__module__):
        return cls.__module__, cls.__qualname__
    own = {n: v for n, v in vars(cls).items() if not n.startswith("__") or n in _SPECIAL_METHODS}
    return cls.__bases__, *sorted(own.items())


def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return [i for i in dis.get_instructions(code) if i.opname not in ("NOP", "EXTENDED_ARG")]


def _all_instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for instruction in _instructions(code):
        yield instruction
        if isinstance(instruction.argval, types.CodeType):
            yield from _all_instructions(instruction.argval)
