"""The committed studies, tables and pages agree with the code and with each other."""

import dataclasses
import itertools
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import regulax as rx
from regulax.regularizers.base import Task
from regulax.report.formats import markdown
from regulax.study.files import read_study
from regulax.study.study import Spec
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.program import Program
from regulax.training.run import history_columns
from regulax.training.tasks import Classification

ROOT = Path(__file__).parents[1]
FILES = sorted(ROOT.glob("experiments/*.py"))
TABLES = sorted(ROOT.glob("results/*/"))
# Shapes and classes, so that tracing needs no data.
DATA = {
    "digits": ((8, 8, 1), 10),
    "moons": ((2,), 2),
    "circles": ((2,), 2),
    "scene15": ((28, 28, 1), 15),
    "fruits360": ((20, 20, 3), 23),
    "fashion_mnist": ((28, 28, 1), 10),
    "mnist": ((28, 28, 1), 10),
    "cifar10": ((32, 32, 3), 10),
    "tables/adult.data": ((108,), 2),
    "imagenet_train_test": ((256, 256, 3), 1000),
}


@pytest.fixture(scope="module")
def traced():
    """Many studies share programs."""
    return []


def commanded(path):
    """The studies that a file's docstring says how to run."""
    return re.findall(rf"regulax run experiments/({path.name}\S*)", path.read_text("utf-8"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_says_how_to_run_its_study(path):
    assert path.name in commanded(path)


# These read or make their own arrays. test_protocols.py has the papers'.
NAMED = [
    path
    for path in FILES
    if not path.name.startswith(("gal_", "greydanus_", "kadra_", "atlas_check"))
]
DOWNLOADING = {"atlas.py:photos"}


@pytest.mark.parametrize("name", sorted({*itertools.chain(*map(commanded, NAMED))} - DOWNLOADING))
def test_a_study_builds_and_traces(name, traced, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    study = read_study(ROOT / "experiments" / name)
    for setting in study.settings:
        for arm in study.rows.values():
            spec = Spec.of(setting, study.training, arm).fixed({})
            shape, classes = DATA[spec.data.source]
            plain, leaves = Blueprint.of(
                spec.model, spec.training, spec.methods, Classification(classes), shape, "float32"
            )
            for method in spec.methods:
                method.check(
                    Task(
                        shape,
                        classes,
                        plain.batch_size,
                        plain.anatomy.sites,
                        spec.methods,
                        history_columns(),
                    )
                )
            blueprint = dataclasses.replace(plain, measures=study.measure_map, measured=8)
            if blueprint not in traced:
                traced.append(blueprint)
                values = RunValues.of(
                    0, 100, 1, 1.0, np.zeros(shape[-1]), np.ones(shape[-1]), leaves
                )
                program = Program(*blueprint.with_labels(values, np.arange(100) % classes))
                _, (step, stepped), (logits, scored), *others = program.calls()
                assert step.eval_shape(*stepped)[0] == program.state, "a scan needs a steady state"
                assert logits.eval_shape(*scored).shape == (plain.batch_size, classes)
                found = [function.eval_shape(*arguments) for function, arguments in others]
                measured = {
                    key.partition("/")[0] for own in found if type(own) is dict for key in own
                }
                assert measured == set(study.measures)


@pytest.mark.parametrize("folder", TABLES, ids=lambda path: path.name)
def test_a_table_follows_from_its_records(folder):
    results = rx.read(folder)
    assert results.finished
    assert (folder / "table.md").read_text("utf-8") == markdown.render(results.analyses)
    assert f"({folder.name}/table.md)" in (ROOT / "results/README.md").read_text("utf-8")


def test_the_results_stay_small():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("results/*.md")]
    cited = {
        (page.parent / link).resolve()
        for page in pages
        for link in re.findall(r"\]\(([^)]+\.png)\)", page.read_text("utf-8"))
    }
    kept = {path for path in ROOT.glob("results/**/*") if path.suffix in (".json", ".md", ".py")}
    assert sum(path.stat().st_size for path in kept | cited) < 25e6


@pytest.fixture
def pages(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments/pages")
    return runpy.run_path(ROOT / "experiments/pages/write.py")


@pytest.mark.parametrize("name", ["atlas.md", "claims.md", "published.md"])
def test_a_page_is_current(pages, name):
    assert (ROOT / "results" / name).read_text("utf-8") == pages["page"](name), "run `make pages`"


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (65, 71, "reproduced"),
        (69, 70, "reproduced"),  # it differs, by less than matters
        (64, 72, "inconclusive"),  # the very same mean proves nothing
        (70, 90, "inconclusive"),
        (40, 65, "inconclusive"),
        (71.1, 72, "contradicted"),
        (50, 64.9, "contradicted"),
    ],
)
def test_a_figure_is_judged_by_the_whole_interval(pages, low, high, expected):
    assert pages["papers"].Figure(68, 3).verdict(SimpleNamespace(low=low, high=high)) == expected
