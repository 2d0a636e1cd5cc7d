"""`regulax report`, `export` and `status`. None needs JAX."""

from pathlib import Path
from typing import Annotated

import typer

from regulax.cli.options import StudyFolder


def report(
    folder: StudyFolder,
    reference: Annotated[
        str | None, typer.Option(metavar="ARM", help="By default the first arm.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Compare with an earlier table.")
    ] = None,
) -> None:
    """Rebuild tables and figures from a study's records, also while it is unfinished."""
    from rich.console import Console

    from regulax.report import compare, read, write

    results = read(folder, reference)
    comparison = compare(results, read(against)) if against else None
    Console().print(*filter(None, (results, comparison)))
    write(results)
    print(f"\nReport: {folder / 'report.html'}")
    raise typer.Exit(1 if results.failures else 0)


def export(
    folder: StudyFolder,
    target: Annotated[Path, typer.Argument(metavar="TO", help="Such as results/NAME.")],
) -> None:
    """Copy a finished study's tables, figures and compact records, to commit or share."""
    from regulax import report

    print(f"Report: {report.export(report.read(folder), target).path / 'report.html'}")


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
