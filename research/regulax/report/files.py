"""Writing the files of a report into a study's folder."""

import itertools
import os
from collections.abc import Iterator
from pathlib import PurePosixPath

import pandas as pd

from regulax import places
from regulax.config.layout import Layout
from regulax.report import freshness
from regulax.report.formats import escape, latex, markdown, page, paper
from regulax.report.formats.escape import slug, spreadsheet
from regulax.report.results import Results
from regulax.store.folder import FRAMES, Folder, stamp


def write(results: Results) -> None:
    """Write the tables, figures and report.html of some `results` into their study's folder."""
    folder = Folder(results.path)
    # Tables first: they are kept even if drawing is interrupted.
    folder.publish(tables := dict(_tables(results)))
    folder.publish(drawn := dict(_drawn(results)))
    # What only an earlier study had is known by its content, which survives git and copies.
    marks = {f"{name}.csv": ",".join(getattr(results, name).columns[:4]) for name in FRAMES}
    figures = (
        PurePosixPath("figures", own.name) for own in folder.path.glob("figures/*.p[nd][gf]")
    )
    marks |= {str(figure): stamp(figure.stem) for figure in figures}
    for name in marks.keys() - {*tables, *drawn}:
        if os.fsencode(marks[name]) in (places.read(folder.path / name) or b""):
            folder.publish({name: b""})  # it moves the file aside if a user has edited it
            places.unlink(folder.path / name)


def refresh(results: Results) -> None:
    """Write the report, unless that very report lies there whole. The folder must be claimed."""
    if not freshness.is_fresh(results):
        write(results)
        freshness.mark_fresh(results)


def _tables(results: Results) -> Iterator[tuple[str, bytes]]:
    yield "runs.csv", _csv(results.runs)
    yield "table.csv", _csv(results.table)
    for name in FRAMES:
        if not (frame := getattr(results, name)).empty:
            yield f"{name}.csv", _csv(frame)
    yield "table.md", markdown.render(results.analyses).encode()
    yield "table.tex", latex.render(results.analyses).encode()
    yield "paper.tex", paper.render(results.analyses, results.manifest.layout or Layout()).encode()
    yield "methods.tex", f"{escape.latex(results.protocol)}\n".encode()


def _drawn(results: Results) -> Iterator[tuple[str, bytes]]:
    from regulax.report import figures  # matplotlib is slow to import, and reading needs none

    pictures = []
    for number, analysis in enumerate(results.analyses, 1):
        suffix = f"-{number}-{slug(analysis.setting.name)}".rstrip("-")
        pictures.append(figures.draw(analysis, suffix if len(results.analyses) > 1 else ""))
    across = figures.draw_across(results.analyses)
    for picture in itertools.chain(*pictures, across):
        yield f"figures/{picture.name}.png", picture.png
        yield f"figures/{picture.name}.pdf", picture.pdf
    galleries = [own.gallery if own else None for own in results._examples]
    text = page.report(results.manifest, results.analyses, pictures, galleries, across)
    yield "report.html", text.encode()


def _csv(frame: pd.DataFrame) -> bytes:
    text = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{column: text[column].map(_cell) for column in text})
    return safe.to_csv(index=False, lineterminator="\n").encode()


def _cell(value: object) -> object:
    """A column may hold one setting's classes and another's numbers."""
    return spreadsheet(value) if isinstance(value, str) else value
