"""Tiny studies, and a run that a test can step by hand."""

import dataclasses
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import jax
import numpy as np

import regulax as rx
from regulax.regularizers.base import Weights
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.program import Program
from regulax.training.tasks import Classification

MODEL = rx.models.MLP(hidden=(8,))
TRAINING = rx.Training(rx.Adam(0.02), epochs=3, batch_size=16)


def blobs(count=90, features=4, classes=3, seed=0, spread=1.5):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    return rng.normal(size=(count, features)) + spread * np.eye(classes, features)[labels], labels


def data(**options):
    x_test, y_test = blobs(31, seed=1)
    return rx.Data.from_arrays(*blobs(), **{"x_test": x_test, "y_test": y_test, **options})


def study(arms=None, **fields):
    defaults = {"data": data(), "model": MODEL, "training": TRAINING, "seeds": 2}
    return rx.Study(arms=arms or {"baseline": ()}, **defaults | fields)


def training(**changes):
    return dataclasses.replace(TRAINING, **changes)


def run(study, out, **options):
    return rx.run(study, out, **{"workers": 0, "progress": False, "keep": "none", **options})


def outcomes(results):
    """All that the records hold about training, to compare bit for bit."""
    fields = {"history", "scores", "chosen_epoch", "measures", "rulings"}
    runs = zip(results.runs.arm, results.runs.seed, strict=True)
    return {key: results.record(*key).model_dump(include=fields) for key in runs}


def stamps(out):
    """When each record was written: a run that is trained again gets a new one."""
    return {path.name: path.stat().st_mtime_ns for path in out.glob("records/*.json")}


def command(*arguments):
    return [sys.executable, "-m", "regulax", *map(str, arguments)]


def regulax(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def study_file(folder, arms="rx.add_one(dropout=rx.Dropout())", before="", epochs=3, more=""):
    path = folder / "study.py"
    path.write_text(
        f"import regulax as rx\n{textwrap.dedent(before)}\n"
        "study = rx.Study(data=rx.Data('digits', per_class=20), model=rx.models.MLP(hidden=(8,)),\n"
        f"    training=rx.Training(rx.Adam(0.01), epochs={epochs}), arms={arms}, seeds=2, {more})\n"
    )
    return path


def recipe(heading, language):
    """The first such block under a heading of docs/running.md."""
    text = (Path(__file__).parents[1] / "docs/running.md").read_text("utf-8")
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", text, re.DOTALL)[1]


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


# A method whose runs crawl from their second epoch on, for as long as a file named `hold` exists.
SLOW = """
import os, pathlib, time
import regulax as rx

class Slow(rx.Regularizer):
    strength: float = 0.01

    def penalty(self, params):
        return self.strength * (params["logits"]["kernel"] ** 4).sum()

    def stopping(self, history):
        if len(history["epoch"]) > 1 and pathlib.Path("hold").exists():
            pathlib.Path("waiting").touch()
            time.sleep(0.5)
            if pathlib.Path(f"fail-{os.environ.get('JAX_PROCESS_ID')}").exists():
                raise RuntimeError("on this host alone")
        return rx.Decision(False, True)
"""


class Hand:
    """One run on unstandardized inputs."""

    def __init__(self, model, methods, shape, classes=3, optimizer=None, batch=8, steps=10, seed=0):
        how = rx.Training(optimizer or rx.SGD(0.1), batch_size=batch, standardize="none")
        blueprint, leaves = Blueprint.of(
            model, how, methods, Classification(classes), shape, "float32"
        )
        moments = np.zeros(shape[-1]), np.ones(shape[-1])
        self.values = RunValues.of(seed, batch * steps, 1, 1.0, *moments, leaves)
        self.program = Program(blueprint, self.values)
        self.state = self.program.init(self.values)

    def step(self, inputs, labels):
        batch = np.float32(inputs), np.int32(labels)
        self.state, log = self.program.step(self.state, self.values, *batch)
        return log

    @property
    def params(self):
        return jax.tree.map(np.array, self.state.params)

    def weights(self, inputs, labels):
        return self.program.weights(self.state, self.values, np.float32(inputs), np.int32(labels))

    def logits(self, inputs, weights=None):
        weights = weights or Weights(self.state.params, self.state.batch_stats)
        return np.asarray(self.program.logits(weights, self.values, np.float32(inputs)))


def assert_close(first, second, atol=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=atol), first, second)
