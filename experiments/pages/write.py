"""Write the pages of results/ that have a template here, taking their numbers from its tables.

make pages
"""

from pathlib import Path

import jinja2
import numpy as np
from tables import ROOT, Table

HERE = Path(__file__).resolve().parent


def judge(theirs, ours, tolerance, tie=0):
    """A status for each of a paper's figures. Two that lie within `tie` may come in any order."""
    wanted, found = np.subtract.outer(theirs, theirs), np.subtract.outer(ours, ours)
    in_order = ((wanted * found > 0) | (abs(wanted) <= tie)).all(axis=1)
    near = abs(np.subtract(theirs, ours)).round(9) <= tolerance
    statuses = np.select([near, in_order], ["reproduced", "in order only"], "not reproduced")
    return statuses.tolist()


def page(name):
    text = (HERE / f"{name}.jinja").read_text("utf-8")
    options = {"trim_blocks": True, "keep_trailing_newline": True}
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, **options)
    return template.render(Table=Table, judge=judge, zip=zip)


if __name__ == "__main__":
    for template in HERE.glob("*.jinja"):
        (ROOT / "results" / template.stem).write_text(page(template.stem), "utf-8")
