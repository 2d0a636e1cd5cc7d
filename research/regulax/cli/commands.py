"""The commands that run no study."""

import dataclasses
import sys
import time
from typing import Annotated, Any

import typer

from regulax.cli.options import StudyFolder, names, resumable
from regulax.errors import InputError

_MOST_LINES = 20


def report(
    folder: StudyFolder,
    reference: Annotated[
        str | None, typer.Option(metavar="ARM", help="By default the first arm.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="DIR", help="Compare with an earlier table.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B", help="paper.tex: such as test,corrupted,time.")
    ] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="paper.tex: rename an arm, setting or column."),
    ] = None,
    digits: Annotated[int | None, typer.Option(help="paper.tex: decimals of every score.")] = None,
    caption: Annotated[str | None, typer.Option(help="paper.tex: the caption.")] = None,
    label: Annotated[str | None, typer.Option(help="paper.tex: the label.")] = None,
    wide: Annotated[bool | None, typer.Option(help="paper.tex: settings side by side.")] = None,
) -> None:
    """Rebuild tables and figures from a study's records, also while it is unfinished."""
    from rich.console import Console

    from regulax.config.layout import Layout
    from regulax.report import compare, read, write

    results = read(folder, reference)
    layout = results.manifest.layout or Layout()
    renamed = dict(_pair(text, "--name", "OLD=NEW", last=True) for text in name or ())
    given: dict[str, Any] = {
        "columns": names(columns),
        "digits": digits,
        "caption": caption,
        "label": label,
    }
    given |= {"wide": wide, "names": {**layout.names, **renamed}}
    changes = {key: value for key, value in given.items() if value is not None}
    results = results.laid_out(dataclasses.replace(layout, **changes))
    comparison = compare(results, read(against)) if against else None
    Console().print(*filter(None, (results, comparison)))
    write(results)
    print(f"\nReport: {results.path / 'report.html'}")
    raise typer.Exit(1 if results.failures else 0)


def score(
    folder: StudyFolder,
    on: Annotated[
        list[str] | None, typer.Option(metavar="NAME=DATA", help="A test set to add. Repeatable.")
    ] = None,
    corruptions: Annotated[
        bool, typer.Option("--corruptions", help="Add eight corruptions at five severities.")
    ] = False,
    data: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The study's data set that --on is for. By default all."),
    ] = None,
    study: Annotated[
        str | None,
        typer.Option(metavar="STUDY.py", help="By default what the study's command ran."),
    ] = None,
    workers: Annotated[int | None, typer.Option(help="0 works in this process.")] = None,
) -> None:
    """Score a finished study on more test sets, from its stored weights."""
    from rich.console import Console

    from regulax import api
    from regulax.study.files import read_study

    pairs = [_pair(text, "--on", "NAME=DATA") for text in on or ()]
    tests = {name: {data: path} if data else path for name, path in pairs}
    if len(tests) < len(pairs):
        raise InputError("Two test sets have the same name.")
    source = read_study(study) if study else None
    with resumable():
        results = api.score(folder, tests, corruptions=corruptions, study=source, workers=workers)
    Console().print(results)
    print(f"\nScores: {results.path / 'scores.csv'}\nReport: {results.path / 'report.html'}")


def _pair(text: str, option: str, form: str, last: bool = False) -> tuple[str, str]:
    first, _, second = text.rpartition("=") if last else text.partition("=")
    if not (first and second):
        raise InputError(f"{option} takes {form}, not {text!r}.")
    return first, second


def export(
    folder: StudyFolder,
    target: Annotated[str, typer.Argument(metavar="TO", help="Such as results/NAME.")],
) -> None:
    """Copy a finished study's tables, figures and compact records, to commit or share."""
    from regulax import report

    print(f"Report: {report.export(report.read(folder), target).path / 'report.html'}")


def status(folder: StudyFolder) -> None:
    """Show how many runs are done, running, failed and left."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from regulax.store.status import STATES, tally

    counts, problems = tally(folder)
    table = Table("arm", "stage", box=None)
    for state in STATES:
        table.add_column(state, justify="right")
    for (arm, stage), own in counts.items():
        table.add_row(Text(arm), stage, *(str(own[state]) for state in STATES))
    Console().print(table)
    print(", ".join(f"{sum(own[state] for own in counts.values())} {state}" for state in STATES))
    for problem in problems:
        print(problem)


def cancel(folder: StudyFolder) -> None:
    """Cancel a study's Slurm jobs. Running ones save first, and the same command goes on."""
    from regulax.execution import slurm_queue
    from regulax.store.folder import Folder
    from regulax.wording import counted

    jobs = slurm_queue.cancel(slurm_queue.home_of(Folder(folder)))
    print(f"Cancelled {counted(len(jobs), 'job')}." if jobs else f"No job of {folder} is queued.")


def finalize(
    folder: StudyFolder,
    out: Annotated[str, typer.Option(metavar="MODEL", help="The folder to write.")],
    arm: Annotated[str | None, typer.Option(help="By default the recommended one.")] = None,
    onnx: Annotated[bool, typer.Option("--onnx", help="Write model.onnx too.")] = False,
    setting: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    study: Annotated[
        str | None,
        typer.Option(metavar="STUDY.py", help="By default what the study's command ran."),
    ] = None,
    workers: Annotated[int | None, typer.Option(help="0 trains in this process.")] = None,
) -> None:
    """Train one arm on every labelled example, and write a model that needs no study."""
    from regulax import api
    from regulax.study.files import read_study

    source = read_study(study) if study else None
    with resumable():
        api.finalize(folder, out, arm, onnx=onnx, setting=setting, study=source, workers=workers)
    print(f"Model: {out}")


def predict(
    folder: Annotated[
        str, typer.Argument(metavar="DIR_OR_MODEL", help="A study's folder, or a final model's.")
    ],
    inputs: Annotated[list[str], typer.Argument(help="Images, folders, tables or npz files.")],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    arm: Annotated[str | None, typer.Option(help="By default the recommended one.")] = None,
    seed: Annotated[int | None, typer.Option(help="By default the best on validation.")] = None,
    setting: Annotated[str | None, typer.Option(help="Where the study has several.")] = None,
    study: Annotated[
        str | None, typer.Option(metavar="STUDY.py", help="Where the model is your own class.")
    ] = None,
) -> None:
    """Predict with a final model or a trained arm, and print CSV."""
    from regulax.deploy.predictors import Classifier, load
    from regulax.devices.compiled import use_cache
    from regulax.report.formats.escape import spreadsheet
    from regulax.study.files import read_study

    source = read_study(study) if study else None
    use_cache()
    model = load(folder, arm, seed=seed, setting=setting, study=source)
    if isinstance(model, Classifier):
        table = model.classify(*inputs, probabilities=probabilities)
        table["class"] = table["class"].map({name: spreadsheet(name) for name in model.classes})
    elif probabilities:
        raise InputError("This model is a regression, and has no probabilities.")
    else:
        table = model.estimate(*inputs)
    kind = "Final model of arm" if model.origin else "Arm"
    print(f"{kind} {model.arm!r}, seed {model.seed}", file=sys.stderr)
    table["path"] = table["path"].map(spreadsheet)
    table.rename(columns=spreadsheet).to_csv(sys.stdout, index=False, lineterminator="\n")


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


def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Free all that no study uses.")] = False,
) -> None:
    """Show or free the cache of decoded data and compiled programs."""
    from regulax.cache import cache_folder, sweep
    from regulax.data import entries

    programs = cache_folder("programs")
    if prune:
        freed = entries.prune()
        freed += sweep(programs, everything=True) if any(programs.glob("*-cache")) else 0
        print(f"Freed {_megabytes(freed)}.")
    found = entries.entries()
    data, limit = _megabytes(sum(entry.size for entry in found)), _megabytes(entries.limit())
    print(f"Cache: {programs.parent}\nDecoded data: {data} of at most {limit}")
    titled = [entry for entry in found if entry.title]
    for entry in titled[:_MOST_LINES]:
        last_use = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_use))
        use = "in use" if entry.is_in_use else last_use
        print(f"{_megabytes(entry.size):>14}  {use:16}  {entry.title}")
    if len(titled) > _MOST_LINES:
        print(f"  and {len(titled) - _MOST_LINES:,} that were used longer ago")
    print(f"Compiled programs: {_megabytes(sum(f.stat().st_size for f in programs.iterdir()))}")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
