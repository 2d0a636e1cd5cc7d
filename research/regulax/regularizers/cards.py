"""A method's card, in Markdown, from its docstring and its fields."""

import dataclasses
import inspect
import re

from regulax.regularizers.base import Regularizer
from regulax.regularizers.catalogue import catalogue

_INTRODUCTION = """# The catalogue

`regulax methods NAME` prints any of these cards, and `make catalogue` writes this page from the
code. A heading is the method's name in `regulax ablate --methods`. "Tuned" lists the ranges that
`.tuned()` fills in. A method that cannot act on a model or data set is refused, with the reason.

`sites=` takes layer names (`"conv1"`), sites (`"conv1:preactivation"`, `"input"`) or patterns
(`"block*"`); by default a method goes where the model suggests. `layers=` takes layer names or
patterns, and by default means every kernel. [api.md](api.md#models) lists each model's names.
"""


def summary(cls: type[Regularizer]) -> str:
    return re.split(r"(?<=\.)\s", inspect.getdoc(cls) or "")[0]


def card(cls: type[Regularizer]) -> str:
    text = re.sub(r"(?m)^Formula: (.*)", r"- Formula: `\1`", inspect.getdoc(cls) or "")
    text = re.sub(r"(?m)^Paper: ", "- Paper: ", text)
    fields = sorted(dataclasses.fields(cls), key=lambda field: field.kw_only is True)
    defaults = ", ".join(f"{field.name}={field.default!r}" for field in fields)
    ranges = ", ".join(f"`{name}={found!r}`" for name, found in cls.declared("search").items())
    return (
        f"## {cls.method_name()}\n\n{text}\n- Default: `rx.{cls.__name__}({defaults})`\n"
        f"- Tuned: {ranges or 'nothing'}\n"
    )


def page() -> str:
    return "\n".join([_INTRODUCTION, *map(card, catalogue().values())])


if __name__ == "__main__":
    print(page(), end="")
