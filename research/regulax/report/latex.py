"""table.tex: floats to `\\input`, which need booktabs and no other package."""

from collections.abc import Iterator

from regulax.report import display, verdict
from regulax.report.analysis import Analysis
from regulax.report.display import Grid, Line
from regulax.report.escape import latex
from regulax.report.wording import MISSING

# What fits the text block of the standard article class.
_SETTINGS_ACROSS = 2
_LINES_DOWN = 40
_LONG_NAME = 16


def render(analyses: list[Analysis]) -> str:
    status = verdict.status([analysis.setting for analysis in analyses])
    floats = [
        table
        for start in range(0, len(analyses), _SETTINGS_ACROSS)
        for table in _floats(analyses[start : start + _SETTINGS_ACROSS], status)
    ]
    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(floats)


def _floats(analyses: list[Analysis], status: list[str]) -> Iterator[str]:
    grids = [display.arms(analysis).without("loss", "calibration_error") for analysis in analyses]
    # Side by side, or with a second score, intervals move to lines of their own.
    stacked = len(analyses) > 1 or analyses[0].setting.balanced
    if len(analyses) > 1:
        grids = [g.without("accuracy") if "balanced_accuracy" in g.headings else g for g in grids]
    names = list(dict.fromkeys(line.name for grid in grids for line in grid.lines))
    longest = max(map(len, names))
    wraps = longest > _LONG_NAME
    per_float = max(1, _LINES_DOWN // max(2 if stacked else 1, -(-longest // _LONG_NAME)))
    columns = [_columns(grid, stacked) for grid in grids]
    first = r"p{0.2\linewidth}" if wraps else "l"
    for start in range(0, len(names), per_float):
        body = [
            row
            for name in names[start : start + per_float]
            for row in _rows(name, grids, columns, wraps)
        ]
        yield "\n".join(
            [
                r"\begin{table}[htbp]",
                r"\centering",
                rf"\caption{{{'Continued.' if start else _caption(analyses, status)}}}",
                r"\smallskip",
                r"\scriptsize" if len(analyses) > 1 else r"\footnotesize",
                r"\setlength{\tabcolsep}{3pt}",
                rf"\begin{{tabular}}{{@{{}}{first}{'r' * sum(map(len, columns))}@{{}}}}",
                r"\toprule",
                *_header(analyses, grids, columns),
                r"\midrule",
                *body,
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{table}",
                "",
            ]
        )


def _columns(grid: Grid, stacked: bool) -> list[list[str]]:
    """The keys in each column, from top to bottom."""
    scores = [key for key in grid.headings if key.endswith("accuracy")]
    if not stacked:
        return [[key] for key in grid.headings]
    stacks = [[*scores, "gap"]] if len(scores) == 1 else [scores, ["gap"]]
    stacks += [["difference"], ["seeds", "joint"], ["p", "joint_p"]]
    return [kept for stack in stacks if (kept := [key for key in stack if key in grid.headings])]


def _header(
    analyses: list[Analysis], grids: list[Grid], columns: list[list[list[str]]]
) -> list[str]:
    titles, rules, position = [""], [], 2
    for analysis, own in zip(analyses, columns, strict=True):
        titles.append(rf"\multicolumn{{{len(own)}}}{{c}}{{{latex(analysis.setting.name)}}}")
        rules.append(rf"\cmidrule(l){{{position}-{position + len(own) - 1}}}")
        position += len(own)
    stacks = [
        [latex(grid.headings[key]) for key in keys]
        for grid, own in zip(grids, columns, strict=True)
        for keys in own
    ]
    return [_row(titles), " ".join(rules), *_lines([["Arm"], *stacks])]


def _rows(name: str, grids: list[Grid], columns: list[list[list[str]]], wraps: bool) -> list[str]:
    label = latex(name)
    if wraps:
        label = r"\raggedright " + label.replace("+", r"+\allowbreak{}").replace(
            r"\_", r"\_\allowbreak{}"
        )
    stacks = [[label]]
    for grid, own in zip(grids, columns, strict=True):
        line = next((line for line in grid.lines if line.name == name), None)
        cells = [[_cell(line, key) if line else "" for key in keys] for keys in own]
        if line and line.runs:
            cells[0][0] = f"({line.runs}) {cells[0][0]}"
        stacks += cells
    lines = _lines(stacks)
    return [*lines, r"\addlinespace[2pt]"] if len(lines) > 1 else lines


def _cell(line: Line, key: str) -> str:
    text = line.cells[key]
    if text in ("", MISSING):
        return latex(text)
    text = text.replace("\N{PLUS-MINUS SIGN}", r"\pm").replace("<", "{<}")
    clear = key == "difference" and line.outcome in ("better", "worse")
    return rf"$\mathbf{{{text}}}$" if clear else f"${text}$"


def _lines(stacks: list[list[str]]) -> list[str]:
    depth = max(map(len, stacks))
    return [_row([stack[i] if i < len(stack) else "" for stack in stacks]) for i in range(depth)]


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _caption(analyses: list[Analysis], status: list[str]) -> str:
    named = len(analyses) > 1
    sentences = [
        *status,
        *(f"{a.setting.name}: " * named + display.caption(a.setting) for a in analyses),
        *dict.fromkeys(sentence for a in analyses for sentence in display.legend(a)),
    ]
    lines = [line for analysis in analyses for line in display.arms(analysis).lines]
    if any(line.outcome in ("better", "worse") for line in lines):
        sentences.append("Bold: a clear difference.")
    if any(line.runs for line in lines):
        sentences.append("In brackets: the runs that ended well, where not all did.")
    return latex(" ".join(sentences))
