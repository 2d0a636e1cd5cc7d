"""paper.tex: one table over settings and test sets, as a `Layout` asks, for a two-column page."""

import math
import statistics
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from regulax.analysis import costs
from regulax.analysis.across import across, ranks
from regulax.analysis.contrasts import Analysis
from regulax.config.layout import COSTS, RANK, Column, Layout
from regulax.report import overview, verdict
from regulax.report.formats.escape import latex, latin
from regulax.report.wording import MISSING, Units, listing, ratio, wrap
from regulax.stats.paired import Contrast
from regulax.wording import counted

# What fits in \footnotesize, in the width of a digit: a column of 3.1 inches, and both of them.
_ONE_COLUMN, _TWO_COLUMNS, _LINES_DOWN = 51, 108, 50
_GAP, _LONGEST_NAME = 1.9, 24
Key = TypeVar("Key")
_FIELDS = {"time": "training_seconds", "flops": "flops"}


class Cell(NamedTuple):
    value: str = ""
    spread: str = ""
    outcome: str = ""
    is_partial: bool = False  # some runs are missing or lost

    @property
    def width(self) -> float:
        return len(self.value) + 0.75 * len(self.spread) + 1.6 * bool(self.spread) + self.is_partial

    @property
    def latex(self) -> str:
        if not any(map(str.isdigit, self.value)):
            return latex(self.value)
        text = self.value.replace("\N{MULTIPLICATION SIGN}", r"{\times}")
        marks = {"better": rf"\mathbf{{{text}}}", "worse": rf"\underline{{{text}}}"}
        spread = rf"{{\scriptstyle\,\pm{self.spread}}}" if self.spread else ""
        partial = r"{}^\dagger" * self.is_partial
        return f"${marks.get(self.outcome, text)}{spread}{partial}$"


@dataclass(frozen=True)
class Block:
    """A setting, or the mean over all: for each column, a cell for each arm."""

    title: str
    columns: dict[str, dict[str, Cell]]


def render(analyses: list[Analysis], layout: Layout) -> str:
    tests = (own.name for a in analyses for own in a.setting.entry.further_tests)
    columns = [*dict.fromkeys(layout.columns or ("test", *tests, "time"))]
    blocks = [
        Block(
            layout.names.get(own.setting.name, own.setting.name),
            {c: _cells(own, c, layout) for c in columns},
        )
        for own in analyses
    ]
    if overall := across(analyses):
        over = f" over {counted(overall.data_sets, 'data set')}" * (not layout.wide)
        title = f"Mean difference{over}"
        blocks.append(
            Block(
                layout.names.get("mean", title), {c: _means(analyses, c, layout) for c in columns}
            )
        )
    for column in [c for c in columns if not any(block.columns[c] for block in blocks)]:
        if layout.columns or column == "test":  # one that was asked for must not just vanish
            for block, own in zip(blocks, analyses, strict=False):
                block.columns[column] = {arm.name: Cell(MISSING) for arm in own.setting.arms}
        else:
            columns.remove(column)
    arms = dict.fromkeys(arm.name for own in analyses for arm in own.setting.arms)
    table = _Table(
        {name: wrap(latin(layout.names.get(name, name)), _LONGEST_NAME) for name in arms},
        {
            column: latin(layout.names.get(column) or _heading(analyses, column))
            for column in columns
        },
    )
    tabulars = table.wide(blocks) if layout.wide else table.long(blocks)
    caption = latex(" ".join(_caption(analyses, layout, columns, blocks, bool(overall))))
    return _floats(tabulars, caption, layout.label)


def _units(units: Units, layout: Layout, text: str) -> Units:
    return units if (digits := layout.digits_of(text)) is None else replace(units, decimals=digits)


def _difference(contrast: Contrast, units: Units) -> Cell:
    margin = units.number(contrast.interval.margin()) if contrast.interval else ""
    return Cell(units.signed(contrast.mean), margin, contrast.outcome, contrast.incomplete)


def _cells(analysis: Analysis, text: str, layout: Layout) -> dict[str, Cell]:
    column, setting = Column.of(text), analysis.setting
    if column.source in COSTS:
        found = {a.name: costs.relative(setting, a, _FIELDS[column.source]) for a in setting.arms}
        return {name: Cell(ratio(own)) for name, own in found.items() if not math.isnan(own)}
    if column.source == RANK:
        arms = [arm for arm in setting.arms if len(setting.values(arm))]
        return {a.name: Cell(f"{r:g}") for a, r in zip(arms, ranks(setting, arms), strict=True)}
    if (view := analysis.on(column.source, column.metric)) is None:
        return {}
    units, cells = _units(Units.of(view.setting), layout, text), {}
    for arm in setting.arms:
        values, contrast = view.setting.values(arm), view.differences.get(arm)
        if column.is_difference:
            cells[arm.name] = _difference(contrast, units) if contrast else Cell()
        else:
            mean = units.number(values.mean() if len(values) else math.nan)
            spread = units.number(values.std(ddof=1)) if len(values) > 1 else ""
            outcome = contrast.outcome if contrast else ""
            cells[arm.name] = Cell(mean, spread, outcome, len(values) < arm.planned)
    return cells


def _means(analyses: list[Analysis], text: str, layout: Layout) -> dict[str, Cell]:
    column, settings = Column.of(text), [own.setting for own in analyses]
    is_score = column.source not in (*COSTS, RANK)
    overall = across(analyses, column.source, column.metric) if is_score else across(analyses)
    if overall is None:
        return {}
    if column.source == RANK:
        return {name: Cell(f"{own.rank:.1f}") for name, own in overall.standings.items()}
    cells = {}
    for name, own in [*overall.standings.items()][1:]:
        if is_score:
            cells[name] = _difference(
                own.contrast, _units(overview.units_of(overall), layout, text)
            )
            continue
        rows = ((setting, setting.named(name)) for setting in settings)
        each = [
            costs.relative(setting, arm, _FIELDS[column.source]) for setting, arm in rows if arm
        ]
        if not any(map(math.isnan, each)):
            cells[name] = Cell(ratio(statistics.geometric_mean(each)))
    return cells


def _heading(analyses: list[Analysis], text: str) -> str:
    source, metric, is_difference = Column.of(text)
    metrics = {own.name: own for a in analyses for own in a.setting.entry.scored_metrics}
    plain = {"test": analyses[0].setting.split.capitalize(), "flops": "FLOPs"}
    plain |= {word: word.capitalize() for word in ("time", RANK, "corrupted")}
    is_implied = source == "test" and (metric or is_difference)
    words = [] if is_implied else [plain.get(source, source).replace("/", " ")]
    words += [metrics[metric].heading] if metric else []
    return " ".join([*words, *["Diff."] * is_difference])


def _caption(
    analyses: list[Analysis],
    layout: Layout,
    columns: list[str],
    blocks: list[Block],
    has_mean: bool,
) -> list[str]:
    settings, parsed = [own.setting for own in analyses], [*map(Column.of, columns)]
    reference = layout.names.get(settings[0].reference.name, settings[0].reference.name)
    views = (
        a.on(c.source, c.metric) for c in parsed if c.source not in (*COSTS, RANK) for a in analyses
    )
    shown = {view.setting.metric.title: view.setting.metric for view in views if view}
    titles = [
        title + " (%)" * own.is_fraction + ", lower is better" * (not own.higher_is_better)
        for title, own in shown.items()
    ]
    unit = " or ".join(sorted({"folds" if own.entry.folds else "seeds" for own in settings}))
    counts = listing(sorted({str(setting.reference.planned) for setting in settings}))
    cells = [cell for block in blocks for own in block.columns.values() for cell in own.values()]
    given = layout.caption.strip()
    sentences = [given + "." * (given[-1:] not in ".?!"), *verdict.status(settings)]
    sentences += [] if layout.caption or not titles else [f"Scores: {'; '.join(titles)}."]
    sentences.append(f"Mean \N{PLUS-MINUS SIGN} standard deviation over {counts} {unit}.")
    if has_mean or any(column.is_difference for column in parsed):
        sentences.append(f"Differences are from {reference}, \N{PLUS-MINUS SIGN} their 95% margin.")
    if has_mean:
        overall = (across(analyses, c.source, c.metric) for c in parsed)
        relative = ", and is in percent of the reference for scores that are no percentages" * any(
            own and own.is_relative for own in overall
        )
        sentences.append(f"The mean difference counts data sets{relative}.")
    for outcome, mark in {"better": "Bold", "worse": "Underlined"}.items():
        if any(cell.outcome == outcome for cell in cells):
            sentences.append(
                f"{mark}: clearly {outcome} than {reference} (Holm-adjusted p < 0.05)."
            )
    if any(column.source in COSTS for column in parsed):
        sentences.append(f"Training cost is relative to {reference}.")
    if any(cell.is_partial for cell in cells):
        sentences.append("A dagger marks missing or lost runs.")
    return [*filter(None, sentences)]


class Tabular(NamedTuple):
    width: float
    lines: list[str]


@dataclass(frozen=True)
class _Table:
    names: dict[str, list[str]]  # of the arms, in lines
    headings: dict[str, str]

    def long(self, blocks: list[Block]) -> list[Tabular]:
        """Settings one below another. Columns that do not fit go into a further tabular."""
        widths = {column: self._width(blocks, column) for column in self.headings}
        tabulars = []
        for columns in _packed(widths, _TWO_COLUMNS - self._indent):
            parts = []
            for block in blocks:
                title = wrap(latin(block.title), _ONE_COLUMN - 8, 1)[0]
                span = (
                    rf"\multicolumn{{{len(columns) + 1}}}{{@{{}}l}}{{\textit{{{latex(title)}}}}} \\"
                )
                rows = self._rows([(block, column) for column in columns])
                for first in range(0, len(rows), _LINES_DOWN - 2):
                    parts.append(
                        [
                            r"\midrule",
                            *[span] * (len(blocks) > 1),
                            *rows[first : first + _LINES_DOWN - 2],
                        ]
                    )
            header = [self._header([(blocks, column) for column in columns])]
            width = self._indent + sum(widths[column] for column in columns)
            for page in _packed(dict(enumerate(map(len, parts))), _LINES_DOWN):
                tabulars.append(
                    _tabular(width, len(columns), header + [x for n in page for x in parts[n]])
                )
        return tabulars

    def wide(self, blocks: list[Block]) -> list[Tabular]:
        """Settings side by side. Those that do not fit go into a further tabular."""
        room, groups = _TWO_COLUMNS - self._indent, []
        for block in blocks:
            widths = {c: self._width([block], c) for c in self.headings if block.columns[c]}
            groups += [(block, own, sum(widths[c] for c in own)) for own in _packed(widths, room)]
        tabulars = []
        for band in _packed({n: width for n, (*_, width) in enumerate(groups)}, room):
            titles, rules, places = [""], [], list[tuple[Block, str]]()
            for block, columns, width in (groups[n] for n in band):
                title = _stacked(wrap(latin(block.title), max(int(width - _GAP), 4), 3), "c")
                titles.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{title}}}")
                rules.append(rf"\cmidrule(l){{{len(places) + 2}-{len(places) + len(columns) + 1}}}")
                places += [(block, column) for column in columns]
            header = [_row(titles), " ".join(rules), self._header([([b], c) for b, c in places])]
            rows, width = self._rows(places), self._indent + sum(groups[n][2] for n in band)
            for first in range(0, len(rows), _LINES_DOWN):
                lines = [*header, r"\midrule", *rows[first : first + _LINES_DOWN]]
                tabulars.append(_tabular(width, len(places), lines))
        return tabulars

    @property
    def _indent(self) -> float:
        return 1.05 * max(6, *(len(line) for lines in self.names.values() for line in lines))

    def _width(self, blocks: list[Block], column: str) -> float:
        cells = (cell.width for block in blocks for cell in block.columns[column].values())
        words = (1.1 * min(len(word), 14) for word in self.headings[column].split())
        return max([0, *cells, *words]) + _GAP

    def _header(self, places: list[tuple[list[Block], str]]) -> str:
        rooms = ((c, math.ceil((self._width(b, c) - _GAP) / 1.1)) for b, c in places)
        lines = (
            textwrap.wrap(self.headings[c], room, max_lines=6, placeholder="...")
            for c, room in rooms
        )
        return _row(["Method", *(_stacked(own, "r") for own in lines)])

    def _rows(self, places: list[tuple[Block, str]]) -> list[str]:
        rows = []
        for name, (first, *rest) in self.names.items():
            if any(name in block.columns[column] for block, column in places):
                cells = [block.columns[column].get(name, Cell()).latex for block, column in places]
                rows += [_row([latex(first), *cells]), *(rf"\quad {latex(own)} \\" for own in rest)]
        return rows


def _packed(sizes: Mapping[Key, float], room: float) -> list[list[Key]]:
    """In order, and as many together as fit."""
    packs: list[list[Key]] = []
    for key, size in sizes.items():
        if not packs or sum(sizes[own] for own in packs[-1]) + size > room:
            packs.append([])
        packs[-1].append(key)
    return packs


def _stacked(lines: list[str], side: str) -> str:
    texts = [latex(line.strip()) for line in lines]
    joined = r" \\ ".join(texts)
    return (
        rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}"
        if len(texts) > 1
        else joined
    )


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(width: float, columns: int, lines: list[str]) -> Tabular:
    begin = rf"\begin{{tabular}}{{@{{}}l{'r' * columns}@{{}}}}"
    return Tabular(width, [begin, r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"])


def _floats(tabulars: list[Tabular], caption: str, label: str) -> str:
    kind = "table" if all(own.width <= _ONE_COLUMN for own in tabulars) else "table*"
    lines = [r"% Needs \usepackage{booktabs}."]
    heights = {number: len(own.lines) for number, own in enumerate(tabulars)}
    for index, page in enumerate(_packed(heights, _LINES_DOWN + 5)):
        lines += [rf"\begin{{{kind}}}[tp]", r"\centering"]
        lines.append(rf"\caption{{{'Continued.' if index else caption}}}")
        lines += [rf"\label{{{label}}}"] * bool(label and not index)
        lines.append(r"\footnotesize\setlength{\tabcolsep}{4pt}")
        lines += [line for number in page for line in (r"\par\medskip", *tabulars[number].lines)]
        lines.append(rf"\end{{{kind}}}")
    return "\n".join([*lines, ""])
