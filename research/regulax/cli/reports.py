"""`regulax report` and `regulax status`. Neither needs JAX."""

from typing import Annotated

import typer

from regulax.cli.options import StudyFolder


def report(
    folder: StudyFolder,
    reference: Annotated[
        str | None, typer.Option(metavar="ARM", help="By default the first arm.")
    ] = None,
) -> None:
    """Rebuild tables and figures from a study's records, also while it is unfinished."""
    from rich.console import Console

    from regulax.report import read, write

    results = read(folder, reference)
    Console().print(results)
    write(results)
    print(f"\nReport: {folder / 'report.html'}")
    raise typer.Exit(1 if results.failures else 0)


def status(folder: StudyFolder) -> None:
    """Show how many runs are done, running, failed and left."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from regulax.store.status import STATES, tally

    counts, problems = tally(folder)
    table = Table("arm", "stage", box=None)
    for state in STATES:
        table.add_column(state, justify="right")
    for (arm, stage), own in counts.items():
        table.add_row(Text(arm), stage, *(str(own[state]) for state in STATES))
    Console().print(table)
    print(", ".join(f"{sum(own[state] for own in counts.values())} {state}" for state in STATES))
    for problem in problems:
        print(problem)
