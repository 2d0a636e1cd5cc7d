"""`regulax methods`."""

from typing import Annotated

import typer


def methods(
    names: Annotated[list[str] | None, typer.Argument(help="Show these in full.")] = None,
) -> None:
    """List the regularizers, or show the formula, paper, defaults and ranges of some."""
    from rich.console import Console
    from rich.table import Table

    from regulax.regularizers.catalogue import by_name, card, catalogue, summary

    if names:
        print("\n".join(map(card, by_name(names).values())), end="")
        return
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(no_wrap=True, style="bold")
    for name, cls in catalogue().items():
        table.add_row(name, summary(cls))
    Console().print(table)
