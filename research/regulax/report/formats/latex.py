"""table.tex: floats to `\\input`, which need booktabs and no other package."""

import math
from collections.abc import Iterator

from regulax.analysis.contrasts import Analysis
from regulax.report import display, overview, verdict
from regulax.report.display import Grid, Line
from regulax.report.formats.escape import latex, latin
from regulax.report.wording import MISSING, wrap

# What fits the text block of the standard article class, in \footnotesize.
_SETTINGS_ACROSS = 3
_CHARACTERS_ACROSS = 82
_LINES_DOWN = 40
_SHORTEST_NAME = 14  # longer names may wrap

Group = tuple[str, Grid]  # a column group and its title


def render(analyses: list[Analysis]) -> str:
    status = verdict.status([analysis.setting for analysis in analyses])
    floats = [*_side_by_side(analyses, status)] if len(analyses) > 1 else []
    for analysis in analyses:
        name = analysis.setting.name
        caption = [*status, display.caption(analysis.setting), *display.legend(analysis)]
        grid = display.arms(analysis, brief=True)
        if _room([(name, grid)]) < _SHORTEST_NAME:  # bold type says what this column does
            grid = grid.without("p")
        floats += _floats([(name, grid)], caption)
        for grid, legend in overview.tables(analysis):
            floats += _floats([(name, grid)], [*status, legend])
    for grid, legend in overview.standings(analyses):
        floats += _floats([("Across settings", grid)], [*status, legend])
    return "\n".join(["% Needs \\usepackage{booktabs}.", *floats])


def _side_by_side(analyses: list[Analysis], status: list[str]) -> Iterator[str]:
    """Settings side by side, which leaves no room for intervals."""
    groups = [(a.setting.name, display.arms(a).only(["metric", "difference"])) for a in analyses]
    first = analyses[0].setting
    percent = " in percent" * all(own.setting.metric.is_fraction for own in analyses)
    caption = [
        *status,
        f"{first.split.capitalize()} scores{percent}, mean \N{PLUS-MINUS SIGN} "
        "standard deviation over seeds, and differences from the reference. Each setting's own "
        "table gives the intervals.",
    ]
    across = math.ceil(len(groups) / math.ceil(len(groups) / _SETTINGS_ACROSS))
    for start in range(0, len(groups), across):
        yield from _floats(groups[start : start + across], caption)


def _floats(groups: list[Group], caption: list[str]) -> Iterator[str]:
    """One float, or several if the rows would run off the page."""
    lines = [line for _, grid in groups for line in grid.lines]
    if any(line.outcome in ("better", "worse") for line in lines):
        caption = [*caption, "Bold: a clear difference."]
    if any(line.runs for line in lines):
        caption = [*caption, "Where runs are missing or lost, the row says how many ended well."]
    pages: list[list[str]] = [[]]
    for name in dict.fromkeys(line.name for line in lines):
        rows = _rows(name, groups)
        if pages[-1] and len(pages[-1]) + len(rows) > _LINES_DOWN:
            pages.append([])
        pages[-1] += rows
    columns = sum(len(grid.headings) for _, grid in groups)
    for index, rows in enumerate(pages):
        yield "\n".join(
            [
                r"\begin{table}[htbp]",
                r"\centering",
                rf"\caption{{{'Continued.' if index else latex(' '.join(caption))}}}",
                r"\medskip\footnotesize\setlength{\tabcolsep}{3pt}",
                rf"\begin{{tabular}}{{@{{}}l{'r' * columns}@{{}}}}",
                r"\toprule",
                *_header(groups),
                r"\midrule",
                *rows,
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{table}",
                "",
            ]
        )


def _header(groups: list[Group]) -> list[str]:
    titles, rules, first = [""], [], 2
    for title, grid in groups:
        span = len(grid.headings)
        lines = r" \\ ".join(map(latex, wrap(latin(title), max(_width(grid) - 2, 12))))
        titles.append(rf"\multicolumn{{{span}}}{{c}}{{\shortstack{{{lines}}}}}")
        rules.append(rf"\cmidrule(l){{{first}-{first + span - 1}}}")
        first += span
    headings = [latex(heading) for _, grid in groups for heading in grid.headings.values()]
    return [_row(titles), " ".join(rules), _row([groups[0][1].corner, *headings])]


def _rows(name: str, groups: list[Group]) -> list[str]:
    """An arm's row, and under it the rest of a long name and any count of runs."""
    first, *rest = wrap(latin(name), max(_room(groups), _SHORTEST_NAME))
    columns = [[latex(first), *(rf"\quad {latex(part)}" for part in rest)]]
    for _, grid in groups:
        line = next((line for line in grid.lines if line.name == name), None)
        own = [[_cell(line, key) if line else ""] for key in grid.headings]
        if line and line.runs:
            own[0].append(f"({line.runs})")
        columns += own
    depth = max(map(len, columns))
    return [_row([c[i] if i < len(c) else "" for c in columns]) for i in range(depth)]


def _cell(line: Line, key: str) -> str:
    text = line.cells[key]
    if text in ("", MISSING):
        return latex(text)
    text = text.replace("\N{PLUS-MINUS SIGN}", r"\pm").replace("<", "{<}")
    is_clear = key == "difference" and line.outcome in ("better", "worse")
    return rf"$\mathbf{{{text}}}$" if is_clear else f"${text}$"


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _width(grid: Grid) -> int:
    return sum(width + 1 for width in grid.widths().values())


def _room(groups: list[Group]) -> int:
    """The characters that are left for names."""
    return _CHARACTERS_ACROSS - sum(_width(grid) for _, grid in groups)
