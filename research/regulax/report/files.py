"""The files of a report: writing them into a study's folder, and exporting a compact copy."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

import pandas as pd

from regulax import places
from regulax.config.layout import Column, Layout
from regulax.errors import InputError
from regulax.report import freshness
from regulax.report.formats import escape, latex, markdown, page, paper
from regulax.report.formats.escape import slug, spreadsheet
from regulax.report.results import Results, read
from regulax.store.folder import FRAMES, Folder, stamp
from regulax.store.record import OWN_PARTS, Record

_ROWS = 20  # of an exported history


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


def export(results: Results, target: places.Where) -> Results:
    """Copy what a table rests on: no weights, no trials that have a score, and shorter histories.

    The examples' names and photos stay behind, so the copy has no predictions and no gallery.

    Args:
        results: Of a finished study.
        target: A folder that holds no study.
    """
    source, folder = Folder(results.path), Folder(target)
    if not results.finished:
        raise InputError(f"{source.path} is unfinished. Run its command again, then export it.")
    folder.check()
    if folder.manifest() or folder.private.exists():
        raise InputError(f"{folder.path} holds a study already: remove it, or choose another.")
    # By run, the metrics and the test sets that some table shows of it.
    shown: dict[str, set[str]] = defaultdict(set)
    unmarked: set[str] = set()  # single corruptions, whose marks would be most of the copy
    columns = results.manifest.layout.columns if results.manifest.layout else ()
    for setting in results.manifest.settings:
        # Some are held against guessing in place of the study's own.
        guessed = [
            m for m in setting.task_metrics if m.chance is not None or m.balanced * setting.leans
        ]
        metrics = {own.key for own in (setting.metric, setting.task_metrics[0], *guessed)}
        metrics |= {name for own in columns if (name := Column.of(own).metric)}
        single = {own.name for own in setting.test_sets if own.of}
        single -= {Column.of(own).source for own in columns}
        for arm in (*setting.arms, *setting.yardsticks):
            lost = [(-1, run) for trial in arm.trials if trial.score is None for run in trial.runs]
            for seed, run in (*arm.runs.items(), *lost):
                tests = arm.tests.get(seed, {})
                shown[run] |= {*metrics, *tests.values()}
                unmarked |= {key for name, key in tests.items() if name in single}
    records = filter(None, source.read_records(shown).values())
    compact = (_compact(record, shown[record.id], unmarked) for record in records)
    places.each(folder.write_record, compact, folder.path)
    folder.write_manifest(results.manifest.but(added={}))  # those are paths of this machine
    if (recipe := source.path / "recipe.py").exists():
        folder.publish({recipe.name: recipe.read_bytes()})
    write(exported := read(folder.path))
    return exported


def _compact(record: Record, shown: set[str], unmarked: set[str]) -> Record:
    """Scores stay exact, so every table is the same."""
    epochs = record.history.get("epoch", [])
    # A measure of that length may be one per row of the history.
    follows = any(isinstance(v, list) and len(v) == len(epochs) for v in record.measures.values())
    every = 1 if follows else max(1, math.ceil(len(epochs) / _ROWS))
    rows = [
        row
        for row, epoch in enumerate(epochs)
        if row % every == 0 or epoch in (record.chosen_epoch, epochs[-1])
    ]
    history = {
        name: [column[row] if name == "epoch" else float(f"{column[row]:.4g}") for row in rows]
        for name, column in record.history.items()
    }
    scores = {
        part: own.but(marks={k: own.marks[k] for k in own.marks if k in shown}, predictions={})
        for part, own in record.scores.items()
        if part in shown or part in OWN_PARTS
    }
    scores |= {part: scores[part].but(marks={}) for part in unmarked & scores.keys()}
    if shown & scores.keys() and "validation" in scores:  # no figure then shows validation data
        scores.pop("crossed", None)
        scores["validation"] = scores["validation"].but(confusion=[], reliability=[])
    return record.but(history=history, rulings=None, scores=scores)
