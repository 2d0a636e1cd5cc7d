"""What an editor and a type checker see of the public names."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import regulax as rx
from regulax.api import RunOptions
from regulax.execution.jobs import Options

PUBLIC = [getattr(rx, name) for name in rx.__all__] + [rx.testing.check]
PUBLIC += [getattr(rx.models, name) for name in rx.models.__all__]
PROGRAM = """
import regulax as rx

study = rx.Study(
    data=rx.Data("digits"),
    model=rx.models.MLP(hidden=(8,)),
    training=rx.Training(rx.Adam(rx.LogUniform(1e-4, 1e-2))),
    arms=rx.add_one(dropout=rx.Dropout.tuned(), both=(rx.L2(), rx.Flip())),
)
reveal_type(rx.run(study, workers=2))
reveal_type(rx.load("out").classes)
rx.L2(strenght=1.0)
rx.run(study, keep="some")
rx.Droput
"""


@pytest.mark.parametrize("item", [*filter(callable, PUBLIC)], ids=lambda item: item.__name__)
def test_a_docstring_says_what_each_argument_means(item):
    if inspect.isclass(item):
        names = [*inspect.get_annotations(item)] if dataclasses.is_dataclass(item) else []
        names = [name for name in names if "ClassVar" not in str(item.__annotations__[name])]
    else:
        names = [*inspect.signature(item).parameters.keys() - {"options"}]
    described = re.findall(r"(?m)^ +([\w, ]+): \S", item.__doc__)
    assert set(names) - {"_", "parent", "name"} <= set(", ".join(described).split(", "))


def test_the_typed_options_are_the_real_ones_and_each_is_explained():
    assert RunOptions.__annotations__.keys() == {*Options.__annotations__, "callback"}
    assert all(f"  {name}: " in rx.run.__doc__ for name in RunOptions.__annotations__)


@pytest.mark.slow
def test_mypy_accepts_a_study_and_finds_its_mistakes(tmp_path):
    (tmp_path / "study.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", tmp_path / "study.py"]
    said = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert re.findall(r"study.py:(\d+): error", said.stdout) == ["12", "13", "14"]
    assert "report.results.Results" in said.stdout and "tuple[" in said.stdout
