"""Every method in this package, found by itself: a new file here needs no registry."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterable

from regulax import regularizers
from regulax.errors import unknown
from regulax.regularizers.base import HOOKS, Regularizer


def catalogue() -> dict[str, type[Regularizer]]:
    """Methods by name. A class without hooks is only a base for others."""
    found = {}
    for module in pkgutil.iter_modules(regularizers.__path__, f"{regularizers.__name__}."):
        for _, cls in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(cls, Regularizer) and any(map(cls.has, HOOKS)):
                found[cls.method_name()] = cls
    return dict(sorted(found.items()))


def by_name(names: Iterable[str]) -> dict[str, type[Regularizer]]:
    known = catalogue()
    for name in (wanted := [name.lower().replace("-", "_") for name in names]):
        if name not in known:
            raise unknown("method", name, known)
    return {name: known[name] for name in wanted}
