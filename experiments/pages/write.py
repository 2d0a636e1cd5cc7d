"""Write the pages of results/ that have a template here, taking their numbers from its tables.

make pages
"""

from pathlib import Path

import atlas_grid
import jinja2
import papers
from tables import ROOT, Table

HERE = Path(__file__).resolve().parent


def page(name):
    text = (HERE / f"{name}.jinja").read_text("utf-8")
    options = {"trim_blocks": True, "keep_trailing_newline": True}
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, **options)
    return template.render(Table=Table, atlas=atlas_grid, papers=papers)


if __name__ == "__main__":
    for template in HERE.glob("*.jinja"):
        (ROOT / "results" / template.stem).write_text(page(template.stem), "utf-8")
    atlas_grid.draw(ROOT / "results/atlas.png")
