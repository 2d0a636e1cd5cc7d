"""Tables for people, with names that mean something in one format or another."""

import csv
import html
import io
import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given, strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

from regulax import report
from regulax.report import display
from regulax.report.formats import escape, latex
from regulax.report.wording import wrap

NAMES = ["a_b & 50% <i>|=1", "=SUM(A1)", "[bold]$\\x$", "*_a_* `b`", "é 猫 λ\n\x1b[2J", "-1"]
TEXT = st.text(st.sampled_from("\\`*_[]<>|&~$#!(){}^%=+-@'\",;ab1 \n\r\t") | st.characters())
MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture(scope="module")
def awkward(new_study):
    study = new_study(seeds=3, counts=[10] * len(NAMES), epochs=2)
    for index, name in enumerate(NAMES):
        study.arm(
            name,
            0.4 + index / 10,
            status={0: "failed"} if index == 2 else (),
            methods=[{"code": name}],
        )
    study.setting(
        f"../{NAMES[0]}",
        classes=NAMES,
        base=[{"code": name} for name in NAMES],
        notes=[f"See {NAMES[0]}."],
    )
    study.arm(NAMES[0], record={"history": {}, "measures": {f"../{NAMES[2]}": 1.0}})
    results = study.setting(NAMES[2], metric="balanced_accuracy").read(name=NAMES[0])
    report.write(results)
    return results


def compile_latex(body, folder):
    head = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "paper.tex").write_text(f"{head}\n{body}\n\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


@given(TEXT)
def test_markdown_shows_any_text_as_it_is(text):
    page = MARKDOWN.render(f"| a |\n|---|\n| ({escape.markdown(text)}) |")
    (cell,) = re.findall("<td>([^<]*)</td>", page)
    assert html.unescape(cell) == f"({escape.printable(text)})"


@given(TEXT)
def test_a_spreadsheet_cell_is_text_or_a_number(text):
    cell = escape.spreadsheet(text)
    assert cell.endswith(escape.printable(text))
    if cell.lstrip().startswith(("=", "+", "-", "@")):
        float(cell)


@given(TEXT, st.integers(1, 20), st.integers(1, 3))
def test_wrapping_keeps_to_its_box_and_loses_nothing_that_fits(text, width, most):
    lines = wrap(text, width, most)
    assert len(lines) <= most and max(map(len, lines)) <= width
    assert "".join(lines) == text or len(text) > width * most


def test_csv_holds_names_as_text_and_numbers_at_full_precision(awkward):
    path = awkward.path / "table.csv"
    assert [row["arm"] for row in csv.DictReader(io.StringIO(path.read_text("utf-8")))][:6] == [
        NAMES[0], "'=SUM(A1)", NAMES[2], NAMES[3], "é 猫 λ\\n\\x1b[2J", "-1",
    ]  # fmt: skip
    stored = [row["difference"] for row in csv.DictReader(io.StringIO(path.read_text("utf-8")))]
    assert list(map(float, stored[1:6])) == list(awkward.table.difference[1:6])


def test_names_stay_text_in_every_page(awkward):
    pages = [
        MARKDOWN.render((awkward.path / "table.md").read_text("utf-8")),
        (awkward.path / "report.html").read_text("utf-8"),
        awkward._repr_html_(),
    ]
    for page in pages:
        assert "<i>" not in page and "<luck>" not in page
        for text in [*map(escape.printable, NAMES), "(2 of 3)"]:
            assert text in html.unescape(page)
    assert "[bold]$\\x$" in str(awkward) and "[bold]no <luck>" in str(awkward)
    assert "\x1b" not in str(awkward)


def test_names_cannot_steer_file_names(awkward):
    names = [path.name for path in (awkward.path / "figures").iterdir()]
    assert "measure-1-bold-x-2-bold-x.png" in names
    assert all(re.fullmatch(r"[a-z0-9-]+\.(png|pdf)", name) for name in names)


@pytest.mark.parametrize("width", [40, 60, 72, 80, 120])
def test_a_terminal_never_cuts_a_number(new_study, width):
    study = new_study(seeds=2).arm("baseline", 0.9).arm("dropout+batch_norm+early_stopping", 0.2)
    study.arm("wide", correct=[study.draw(0.1, 0), study.draw(0.99, 1)])
    results = study.setting(metric="balanced_accuracy").read()
    console = Console(width=width, file=io.StringIO())
    console.print(results)
    text = console.file.getvalue()
    assert max(map(cell_len, text.splitlines())) <= width
    for line in display.arms(results.analyses[0]).lines:
        for key in ("metric", "usual", "gap", "difference", "interval"):
            assert line.cells[key] in text


def test_every_format_shows_the_numbers_of_the_frame(study):
    results = study.arm("baseline", 0.9).arm("a", 0.7).read()
    row = results.table.iloc[1]
    numbers = [f"{100 * row[key]:.1f}" for key in (
        "test_accuracy", "test_accuracy_sd", "gap", "difference", "joint_low", "joint_high",
    )]  # fmt: skip
    pattern = ".*".join(map(re.escape, numbers))
    for text in (str(results), latex.render(results.analyses), results._repr_html_()):
        assert re.search(pattern, text)


@needs("pdflatex")
def test_the_latex_table_compiles_and_fits(awkward, tmp_path):
    table = (awkward.path / "table.tex").read_text("ascii")
    assert table.split(r"\midrule")[0].count(r"\multicolumn") == 2
    assert "Overfull" not in compile_latex(table, tmp_path)


@needs("pdflatex")
def test_many_long_names_and_settings_fit_their_pages(new_study, tmp_path):
    study = new_study(seeds=2, counts=(5, 5), epochs=1)
    for setting in range(5):
        for arm in range(32 if setting == 0 else 2):
            study.arm(f"dropout+batch_norm+early_stopping+{arm}")
        study.setting(f"setting {setting}")
    log = compile_latex(latex.render(study.read().analyses), tmp_path)
    assert "Overfull" not in log and "too large" not in log


@needs("pdflatex")
def test_every_script_compiles(tmp_path):
    characters = [*range(0x530), *range(0x1E00, 0x2200), 0x627, 0x732B, 0xFEFF, 0x1F600]
    body = "\n\n".join(escape.latex(chr(code) * 2) for code in characters)
    assert "Output written" in compile_latex(body, tmp_path)


# A frame as wide as a small phone, whose parent measures the page.
PHONE = """<iframe width="360" height="700" style="border: 0" srcdoc="{page}" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    document.body.textContent = [
        all('img').length > 0 && all('img').every(image => image.naturalWidth > 0),
        all('html, .scroll').every(box => box.scrollWidth <= box.clientWidth),
        all('i, script').length == 0,
    ].join(' ')"></iframe>"""


@needs("chromium")
def test_the_page_works_offline_on_a_phone(awkward, tmp_path):
    page = (awkward.path / "report.html").read_text("utf-8")
    assert not re.search(r'(src|href)="(?!data:|#)|url\(|@import', page)
    (tmp_path / "phone.html").write_text(PHONE.format(page=html.escape(page)), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "phone.html").as_uri()]
    assert "<body>true true true" in subprocess.run(command, capture_output=True, text=True).stdout


def test_the_caption_counts_the_examples_that_the_runs_had(study):
    few = {"train": study.scores([True] * 30, counts=(10, 10, 10))}
    same = study.arm("baseline").arm("dropout").setting("same")
    results = same.arm("baseline").arm("few", record=few).setting("mixed").read()
    first, second = (display.caption(analysis.setting) for analysis in results.analyses)
    assert first.endswith("; 300 training, 300 validation and 300 test examples.")
    assert second.endswith("; 30 to 300 training, 300 validation and 300 test examples.")
