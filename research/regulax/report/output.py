"""Write the files of a report, and remove those that only an earlier study had."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from regulax.report import frames, latex, markdown, page
from regulax.report.formats.escape import slug, spreadsheet
from regulax.report.results import Results
from regulax.store.folder import Folder


def write(results: Results) -> None:
    """Write tables, figures and report.html into the study's folder."""
    folder = Folder(results.path)
    # Tables first, each as it is ready: they are kept even if drawing is interrupted.
    written = {folder.publish(name, content) for name, content in _files(results)}
    for path in set(_own_optional_files(folder.path)) - written:
        # Publishing first moves the file aside if a user has edited it.
        folder.publish(str(path.relative_to(folder.path)), b"").unlink()


def _files(results: Results) -> Iterator[tuple[str, bytes]]:
    yield "runs.csv", _csv(results.runs)
    yield "table.csv", _csv(results.table)
    yield "classes.csv", _csv(results.classes)
    if not results.effects.empty:
        yield "effects.csv", _csv(results.effects)
    yield "table.md", markdown.render(results.analyses).encode()
    yield "table.tex", latex.render(results.analyses).encode()

    from regulax.report import figures  # matplotlib is slow to import, and reading needs none

    pictures = []
    for number, analysis in enumerate(results.analyses, 1):
        suffix = f"-{number}-{slug(analysis.setting.name)}".rstrip("-")
        pictures.append(figures.draw(analysis, suffix if len(results.analyses) > 1 else ""))
        for picture in pictures[-1]:
            yield f"figures/{picture.name}.png", picture.png
            yield f"figures/{picture.name}.pdf", picture.pdf
    yield "report.html", page.report(results.manifest, results.analyses, pictures).encode()


def _own_optional_files(folder: Path) -> Iterator[Path]:
    """Known by their content, which survives git and copies as a list of names would not."""
    from regulax.report.figures.sheet import stamp

    marks = {folder / "effects.csv": ",".join(frames.EFFECTS)}
    for path in [*folder.glob("figures/*.png"), *folder.glob("figures/*.pdf")]:
        marks[path] = stamp(path.stem)
    for path, mark in marks.items():
        if mark.isascii() and path.is_file() and mark.encode() in path.read_bytes():
            yield path


def _csv(frame: pd.DataFrame) -> bytes:
    text = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{column: text[column].map(spreadsheet) for column in text})
    return safe.to_csv(index=False, lineterminator="\n").encode()
