"""The examples in the docs run, shortened to a few epochs."""

import dataclasses
import json
import re
import shlex
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import regulax as rx
from regulax.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("results/README.md")]


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def finished(monkeypatch, tmp_path, no_figures):
    """The results of each call to `rx.run`."""
    real, results = rx.run, []

    def short(study, out=None):
        study = dataclasses.replace(study.with_epochs(2), seeds=2, trials=2)
        results.append(real(study, out, workers=0))
        return results[-1]

    monkeypatch.setitem(vars(rx), "run", short)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return results


@pytest.mark.parametrize(("name", "more"), [("extending", "rx.run(study)"), ("studies", "")])
def test_a_guide(name, more, finished):
    exec("\n".join([*blocks(f"docs/{name}.md", "python"), more]), {"__name__": "guide"})
    assert finished and all(results.finished and not results.failures for results in finished)


def test_the_notebook(finished):
    cells = json.loads((ROOT / "docs/from-folder-to-table.ipynb").read_bytes())["cells"]
    exec("\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code"), {})
    assert "<table" in finished[0]._repr_html_() and not finished[0].failures


def test_the_readme(finished, tmp_path):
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


def test_the_catalogue_page_is_current():
    assert (ROOT / "docs/catalogue.md").read_text("utf-8") == page(), "run `make catalogue`"


def test_every_public_name_is_in_the_reference():
    text = "".join((ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("api", "catalogue"))
    names = [*rx.__all__, *rx.models.__all__]
    assert [name for name in names if not re.search(rf"`(rx\.)?{name}\b", text)] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\(([^)#]+)", path.read_text("utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []
