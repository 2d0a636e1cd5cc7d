"""A method's card, in Markdown, from its docstring and its fields."""

import dataclasses
import inspect
import re

from regulax.regularizers.base import Regularizer


def summary(cls: type[Regularizer]) -> str:
    return re.split(r"(?<=\.)\s", inspect.getdoc(cls) or "")[0]


def card(cls: type[Regularizer]) -> str:
    text = re.sub(r"(?m)^Formula: (.*)", r"- Formula: `\1`", inspect.getdoc(cls) or "")
    text = re.sub(r"(?m)^Paper: ", "- Paper: ", text)
    fields = sorted(dataclasses.fields(cls), key=lambda field: field.kw_only is True)
    defaults = ", ".join(f"{field.name}={field.default!r}" for field in fields)
    ranges = ", ".join(f"`{name}={found!r}`" for name, found in cls.declared("search").items())
    return (
        f"### {cls.method_name()}\n\n{text}\n- Default: `rx.{cls.__name__}({defaults})`\n"
        f"- Tuned: {ranges or 'nothing'}\n"
    )
