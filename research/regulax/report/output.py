"""Write the files of a report, and remove those of an earlier one."""

import pandas as pd

from regulax.report import frames, latex, markdown
from regulax.report.escape import spreadsheet
from regulax.report.results import Results
from regulax.store.folder import Folder


def write(results: Results) -> None:
    """Write tables, figures and report.html into the study's folder."""
    folder = Folder(results.path)
    files = {
        "runs.csv": _csv(results.runs),
        "table.csv": _csv(results.table),
        "classes.csv": _csv(results.classes),
        "table.md": markdown.render(results.analyses).encode(),
        "table.tex": latex.render(results.analyses).encode(),
    }
    if not results.effects.empty:
        files["effects.csv"] = _csv(results.effects)
    for name, content in files.items():
        folder.publish(name, content)
    effects = folder.path / "effects.csv"
    if "effects.csv" not in files and effects.is_file():
        if effects.read_bytes().startswith(",".join(frames.EFFECTS).encode()):
            effects.unlink()


def _csv(frame: pd.DataFrame) -> bytes:
    text = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{column: text[column].map(spreadsheet) for column in text})
    return safe.to_csv(index=False, lineterminator="\n").encode()
