"""The manual's examples run, its reference is current, and its links lead somewhere."""

import dataclasses
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import regulax as rx
from regulax import report
from regulax.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "CHANGELOG.md", "docs/**/*.md", "results/*.md")
    for path in ROOT.glob(pattern)
)
WRITER = runpy.run_path(ROOT / "docs/write.py")
# These guides read the studies that the README's commands leave behind.
SEQUELS = ["docs/how-to/predict.md", "docs/how-to/read-and-publish-results.md"]


def read(name):
    return (ROOT / name).read_text("utf-8")


def blocks(name, language):
    """A block marked `python` is run. One marked `py` is a fragment."""
    return re.findall(rf"```{language}\n(.*?)```", read(name), re.DOTALL)


def execute(name):
    exec("\n".join(blocks(name, "python")), names := {"__name__": "guide"})
    return names


@pytest.fixture
def finished(monkeypatch, tmp_path, no_figures):
    """The results of each call to `rx.run`, which is shortened to a few epochs."""
    real, results = rx.run, []

    def short(study, out=None):
        study = dataclasses.replace(study.with_epochs(2), seeds=2, trials=2)
        results.append(real(study, out, workers=0))
        return results[-1]

    monkeypatch.setitem(vars(rx), "run", short)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return results


@pytest.mark.parametrize(
    "name",
    [name for name in PAGES if blocks(name, "python") and name not in ["README.md", *SEQUELS]],
)
def test_a_guide(name, finished):
    names = execute(name)
    if "study" in names and not finished:  # the guide leaves that to `regulax run`
        rx.run(names["study"])
    assert all(results.finished and not results.failures for results in finished)


def test_the_notebook(finished):
    cells = json.loads(read("docs/from-folder-to-table.ipynb"))["cells"]
    exec("\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code"), {})
    assert "<table" in finished[0]._repr_html_() and not finished[0].failures


def test_the_readme_and_its_sequels(finished, tmp_path):
    (tmp_path / "study.py").write_text(blocks("README.md", "python")[0])
    for label, number in np.ndindex(2, 10):
        (folder := tmp_path / "photos" / f"class{label}").mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng([label, number]).integers(0, 256, (6, 6, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg")
    lines = "".join(blocks("README.md", "sh")).splitlines()
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("regulax")
    ]
    short = shlex.split("--epochs 1 --seeds 2 --trials 1 --workers 0 --arms dropout,")
    for command in commands:
        trains = command[0] in ("run", "ablate")
        assert not app(command + short * trains, standalone_mode=False), command
    assert len(commands) > 5 and (tmp_path / "runs/study/table.tex").exists()
    for name in SEQUELS:
        execute(name)


class RDrop(rx.Regularizer):
    weight: float = rx.hyper(1.0, neutral=0.0)
    requires = (rx.Dropout,)

    def objective(self, forward, params, batch):
        first, second = forward(params, batch), forward(params, batch, draw=1)
        p, q = jax.nn.log_softmax(first.logits), jax.nn.log_softmax(second.logits)
        divergence = ((jax.numpy.exp(p) - jax.numpy.exp(q)) * (p - q)).sum(1) / 2
        return first._replace(losses=first.losses + self.weight * divergence)


def test_a_second_draw_has_other_masks():
    rx.testing.check(RDrop)


@pytest.mark.parametrize("name", WRITER["FILES"])
def test_a_generated_file_is_current(name):
    assert read(name) == WRITER["FILES"][name](), "run `make docs`"


def test_every_public_name_is_in_the_reference():
    text = read("docs/api.md") + read("docs/catalogue.md")
    modules = {"rx": rx, "rx.models": rx.models, "report": report}
    names = [f"{prefix}.{name}" for prefix, module in modules.items() for name in module.__all__]
    assert [name for name in names if not re.search(rf"`{re.escape(name)}\b", text)] == []


def test_the_sections_of_a_docstring_become_markdown():
    def function():
        """Do it.

        Args:
            low, high: The ends,
                as `a: b`.
            *rest: Others.

        Returns:
            A
            number.
        """

    assert WRITER["docstring"](function) == (
        "Do it.\n\nArgs:\n\n- `low`, `high`: The ends, as `a: b`.\n- `*rest`: Others.\n\n"
        "Returns: A number."
    )


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    def leads(link):
        file, _, anchor = link.partition("#")
        target = (ROOT / name).parent / file if file else ROOT / name
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(ROOT / name))
    assert [link for link in links if not leads(link)] == []


def test_the_readme_links_to_every_page():
    pages = [name for name in PAGES if name.startswith(("docs/", "results/"))]
    assert [name for name in pages if f"]({name})" not in read("README.md")] == []
