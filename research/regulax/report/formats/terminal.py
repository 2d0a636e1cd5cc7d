"""Results for a terminal. Every string goes in as `Text`, so none is read as markup."""

from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from regulax.analysis.contrasts import Analysis
from regulax.report import display, overview, verdict
from regulax.report.display import Grid
from regulax.report.formats.escape import printable

_STYLES = {"better": "bold blue", "worse": "bold red", "incomplete": "yellow"}
_GAP = 2  # between columns
_SHORTEST_NAME = 15  # longer names wrap before a table is split


def render(analyses: list[Analysis], width: int) -> Iterator[RenderableType]:
    for sentence in verdict.status([analysis.setting for analysis in analyses]):
        yield _text(sentence, "bold yellow")
    for analysis in analyses:
        setting = analysis.setting
        yield Text()
        yield _text(setting.name, "bold")
        yield _text(display.caption(setting), "dim")
        yield from _tables(display.arms(analysis, brief=True), width)
        yield _text(" ".join(display.legend(analysis)), "dim")
        for grid, legend in overview.tables(analysis):
            yield from _tables(grid, width)
            yield _text(legend, "dim")
        yield from _section("Lost runs", display.failures(setting), "red")
        yield from _section("Notes", display.notes(analysis), "yellow")
        yield from _section("Verdict", verdict.findings(analysis), "")
        yield from _section(display.HOW, display.instructions(setting), "")
    for grid, legend in overview.standings(analyses):
        yield from (Text(), _text("Across settings", "bold"), *_tables(grid, width))
        yield _text(legend, "dim")


def _tables(grid: Grid, width: int) -> Iterator[RenderableType]:
    """One table if it fits, or else several: a number is never cut."""
    widths = {key: _GAP + width for key, width in grid.widths().items()}
    room = width - min(_SHORTEST_NAME, max(cell_len(line.label) for line in grid.lines))
    if sum(widths.values()) > room:  # the colour and the verdict say what this column does
        widths.pop("p", None)
    parts: list[list[str]] = [[]]
    for key in widths:
        is_break = key == "difference" and sum(widths.values()) > room
        if parts[-1] and (is_break or sum(widths[k] for k in [*parts[-1], key]) > room):
            parts.append([])
        parts[-1].append(key)
    for keys in parts:
        yield Text()
        yield _table(grid.only(keys))
    yield Text()


def _table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(_text(grid.corner), overflow="fold")
    for heading in grid.headings.values():
        table.add_column(_text(heading), justify="right", no_wrap=True)
    for line in grid.lines:
        style = _STYLES.get(line.outcome, "")
        cells = [
            _text(line.cells[key], style if key == "difference" else "") for key in grid.headings
        ]
        table.add_row(_text(line.label, style), *cells)
    return table


def _section(title: str, sentences: list[str], style: str) -> Iterator[RenderableType]:
    if sentences:
        bullets = Table.grid(padding=(0, 1))
        bullets.add_column(no_wrap=True)
        bullets.add_column(overflow="fold")
        for sentence in sentences:
            bullets.add_row("-", _text(sentence))
        yield Text()
        yield _text(title, f"bold {style}")
        yield bullets


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)
