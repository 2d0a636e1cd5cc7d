"""Arguments that several commands take."""

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from regulax.errors import InputError

if TYPE_CHECKING:
    from regulax.data import Data

Text = str | None


@dataclass(frozen=True)
class DataOptions:
    source: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A path or URL, a name under $REGULAX_DATA, a built-in or tfds:NAME.",
        ),
    ]
    target: Annotated[
        Text, Option(metavar="COLUMN", help="What to predict, in a table or a labels file.")
    ] = None
    test: Annotated[Text, Option(metavar="FILE", help="A second such file, to test on.")] = None
    drop: Annotated[Text, Option(metavar="A,B", help="Columns that are not to be used.")] = None
    task: Annotated[
        Text, Option(help="classification or regression. By default, as the target suggests.")
    ] = None
    image_size: Annotated[
        Text, Option(metavar="N|HxW", help="By default the images' own size, if that is small.")
    ] = None
    fit: Annotated[str, Option(help="How images get that size: stretch, crop or pad.")] = "stretch"
    color: Annotated[
        Text, Option(help="grey, rgb, or bands for four channels. By default, as the images are.")
    ] = None
    classes: Annotated[Text, Option(metavar="A,B", help="Keep only these classes.")] = None
    groups: Annotated[
        Text, Option(help="What a split keeps together: a column, a key, or a regex on paths.")
    ] = None
    copies: Annotated[
        str, Option(help="separate: no near copy flatters a score. keep: own splits stay whole.")
    ] = "separate"
    validation: Annotated[
        float | None,
        Option(help="The fraction held out per seed. By default the data's own, or 0.2."),
    ] = None
    folds: Annotated[
        int | None,
        Option(
            metavar="K",
            help="Test every example once, in K replicates; 0 is one split. Small data gets 5.",
        ),
    ] = None

    def data(self, **others: Any) -> "Data":
        from regulax.data import Data

        parsed = {"image_size": size(self.image_size), "folds": self.folds or 0}
        lists = {"classes": names(self.classes), "drop": names(self.drop)}
        fields: dict[str, Any] = vars(self) | parsed | lists | others
        return Data(**fields)


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the fields of each dataclass among its parameters, as its own options."""
    given = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(own.annotation).parameters
        for name, own in given.items()
        if isinstance(own.annotation, type) and is_dataclass(own.annotation)
    }

    @functools.wraps(command)
    def spread(*first: Any, **options: Any) -> Any:
        for name in groups.keys() - [*given][: len(first)]:
            fields = {key: options.pop(key) for key in groups[name] if key in options}
            options[name] = given[name].annotation(**fields)
        return command(*first, **options)

    # A launch's options come last in the help, after those that say what is studied.
    order = sorted(given, key=lambda name: name == "launch")
    fields = [field for name in order for field in groups.get(name, {name: given[name]}).values()]
    fields = [field.replace(kind=field.KEYWORD_ONLY) for field in fields]
    spread.__signature__ = inspect.Signature(fields)  # type: ignore[attr-defined]
    spread.__annotations__ = {field.name: field.annotation for field in fields}
    return spread


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """Around work that saves itself when it is interrupted."""
    from regulax.execution import signals

    try:
        with signals.raising():
            yield
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(130) from None


StudyFolder = Annotated[str, typer.Argument(metavar="DIR", help="The output folder of a study.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def size(text: str | None) -> tuple[int, int] | None:
    if text is not None and text.strip().isdecimal():
        return int(text), int(text)
    return pair(text, "--image-size", "32 or 32x48")


def pair(text: str | None, option: str, example: str) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)[x,/](\d+)", text.strip().lower())):
        raise InputError(f"{option} takes a value such as {example}, not {text!r}.")
    return int(match[1]), int(match[2])
