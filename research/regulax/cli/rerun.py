"""`regulax rerun`: the command behind a table again, with the values that it chose."""

import dataclasses
import inspect
import shlex
import sys
from pathlib import Path

import typer

from regulax.cli import studies
from regulax.cli.launch import Launch, launching
from regulax.cli.options import StudyFolder
from regulax.errors import InputError

_COMMANDS = {"run": studies.run, "ablate": studies.ablate}
# These made the table what it is. The other options only said where and how it was computed.
_DEFINING = ("seeds", "epochs", "trials", "search", "arms", "metric", "refit", "no_test")


@launching
def rerun(launch: Launch, folder: StudyFolder) -> None:
    """Train a table again with its chosen values, and compare. It runs the table's study file."""
    from regulax.store.folder import Folder

    if launch.values:
        raise InputError("rerun takes the table's own values: drop --values, or use `run`.")
    recorded = Folder(folder).read_manifest().command
    words = shlex.split(recorded) if recorded.startswith("regulax ") else []
    if len(words) < 2 or words[1] not in _COMMANDS:
        raise InputError(
            f"{folder} was made by {recorded!r}, and only `run` and `ablate` can be repeated. "
            "Give its study this folder as --values, or as rx.run(study, values=...)."
        )
    print(f"Repeating {recorded!r}.", file=sys.stderr)
    parser = typer.Typer(add_completion=False)
    parser.command()(command := _COMMANDS[words[1]])
    given = typer.main.get_command(parser).make_context(words[1], words[2:]).params
    shared = {field.name: given.pop(field.name) for field in dataclasses.fields(Launch)}
    kept = {n: shared[n] for n in _DEFINING if getattr(launch, n) == getattr(Launch, n)}
    out = launch.out or Path("runs", f"{folder.resolve().name}-rerun")
    inspect.unwrap(command)(dataclasses.replace(launch, **kept, out=out, values=folder), **given)
