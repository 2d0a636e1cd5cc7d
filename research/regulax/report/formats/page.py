"""report.html, and the shorter view that a notebook shows."""

import base64
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jinja2

from regulax.analysis.contrasts import Analysis
from regulax.config.forms import written
from regulax.report import display, gallery, overview, protocol, verdict
from regulax.report.formats.escape import printable
from regulax.report.wording import level, searched
from regulax.store.examples import Gallery
from regulax.store.manifest import Manifest
from regulax.wording import counted

if TYPE_CHECKING:
    from regulax.report.figures.sheet import Picture


def report(
    manifest: Manifest,
    analyses: list[Analysis],
    pictures: Sequence[list["Picture"]],
    galleries: Sequence[Gallery | None],
    across: list["Picture"],
) -> str:
    records = [r for a in analyses for arm in a.setting.arms for r in arm.records.values()]
    return _template("report.html").render(
        manifest=manifest,
        analyses=analyses,
        across=across,
        protocol=protocol.paragraph(manifest, analyses),
        sections=list(zip(analyses, pictures, galleries, strict=True)),
        status=verdict.status([analysis.setting for analysis in analyses]),
        environments=list(
            {r.environment.model_dump_json(): r.environment for r in records}.values()
        ),
    )


def notebook(analyses: list[Analysis]) -> str:
    status = verdict.status([analysis.setting for analysis in analyses])
    return _template("notebook.html").render(analyses=analyses, status=status)


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("regulax.report.formats"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Exactly str: the output of a macro is a subclass, and its line breaks are real.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(display=display, findings=verdict.findings, count=counted)
    environment.globals.update(walls=gallery.walls, overview=overview)
    environment.filters.update(
        level=level, searched=searched, written=written, chance=gallery.chance
    )
    environment.filters.update(base64=lambda b: base64.b64encode(b).decode())
    return environment.get_template(name)
