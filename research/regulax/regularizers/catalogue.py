"""Every method in this package, found by itself: a new file here needs no registry."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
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


def summary(cls: type[Regularizer]) -> str:
    return re.split(r"(?<=\.)\s", inspect.getdoc(cls) or "")[0]


def card(cls: type[Regularizer]) -> str:
    """In Markdown, from the docstring and the fields."""
    text, _, attributes = (inspect.getdoc(cls) or "").partition("\n\nAttributes:")
    text = re.sub(r"(?m)^Formula: (.*)", r"- Formula: `\1`", text)
    text = re.sub(r"(?m)^Paper: ", "- Paper: ", text)
    attributes = re.sub(r"\n {5,}", " ", attributes)  # a wrapped line
    meanings = "".join(
        f"- `{names.replace(', ', '`, `')}`: {meaning}\n"
        for names, meaning in re.findall(r"(?m)^ +(.+?): (.*)", attributes)
    )
    fields = sorted(dataclasses.fields(cls), key=lambda field: field.kw_only is True)
    defaults = ", ".join(f"{field.name}={field.default!r}" for field in fields)
    ranges = ", ".join(f"`{name}={found!r}`" for name, found in cls.declared("search").items())
    return (
        f"## {cls.method_name()}\n\n{text}\n- Default: `rx.{cls.__name__}({defaults})`\n"
        f"- Tuned: {ranges or 'nothing'}\n{meanings}"
    )
