"""The `regulax` command. Exit status: 0 done, 1 some runs failed, 2 bad input, 130 interrupted."""

import os
import sys

import typer

from regulax.cli import commands, inspect, studies
from regulax.cli.launch import launching
from regulax.errors import InputError

app = typer.Typer(
    help="Measure which regularizers help a model on a data set.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(launching(studies.ablate))
app.command()(launching(studies.run))
app.command()(studies.rerun)
app.command()(commands.report)
app.command()(commands.score)
app.command()(commands.export)
app.command()(commands.status)
app.command()(commands.cancel)
app.command()(inspect.inspect)
app.command()(commands.finalize)
app.command()(commands.predict)
app.command()(commands.methods)
app.command()(commands.cache)


def main() -> None:
    # A study file may start JAX, and this process must leave the GPU's memory to its workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        app(prog_name="regulax")
    except InputError as error:
        _stop(str(error))
    except OSError as error:
        _stop(f"{error}. Finished runs are kept: remove the cause and repeat the command.")


def _stop(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
