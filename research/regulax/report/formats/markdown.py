"""table.md"""

from regulax.analysis.contrasts import Analysis
from regulax.report import display, overview, verdict
from regulax.report.display import Grid
from regulax.report.formats.escape import markdown


def render(analyses: list[Analysis]) -> str:
    status = verdict.status([analysis.setting for analysis in analyses])
    blocks = [f"**{sentence}**" for sentence in status]
    for analysis in analyses:
        setting = analysis.setting
        blocks += [f"### {markdown(setting.name)}", markdown(display.caption(setting))]
        blocks.append(_table(display.arms(analysis)))
        blocks.append(markdown(" ".join(display.legend(analysis))))
        for grid, legend in overview.tables(analysis):
            blocks += [_table(grid), markdown(legend)]
        for title, sentences in (
            ("Verdict", verdict.findings(analysis)),
            (display.HOW, display.instructions(setting)),
            ("Lost runs", [f"Arm {line}" for line in display.failures(setting)]),
            ("Notes", display.notes(analysis)),
        ):
            if sentences:
                blocks += [f"**{title}**", "\n".join(f"- {markdown(s)}" for s in sentences)]
    for grid, legend in overview.standings(analyses):
        blocks += ["### Across settings", _table(grid), markdown(legend)]
    return "\n\n".join(blocks) + "\n"


def _table(grid: Grid) -> str:
    rows = [[grid.corner, *map(markdown, grid.headings.values())]]
    for line in grid.lines:
        cells = dict(line.cells)
        if line.outcome in ("better", "worse"):
            cells["difference"] = f"**{cells['difference']}**"
        rows.append([markdown(line.label), *(cells[key] for key in grid.headings)])
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, [":".ljust(first, "-"), *(":".rjust(width, "-") for width in widths)])
    padded = ([name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)
