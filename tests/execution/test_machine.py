"""Who opens which GPU. A JAX plugin tells of each process that starts its back ends."""

import os
import subprocess
import sys
from pathlib import Path

import made_up
import pytest

from regulax.execution import machine
from regulax.execution.jobs import Options

PLUGIN = """
import os

def initialize():
    with open("opened", "a") as log:
        print(os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES", "all"), file=log)
"""
SCRIPT = """
import os, sys
import jax, made_up, tiny
import regulax as rx
from regulax.execution import machine

class Right(rx.Metric):
    higher_is_better = is_fraction = True

    def per_example(self, logits, label):
        return logits.argmax() == label

opened = machine._opened
machine._opened = lambda settings: ("gpu", 2, opened(settings)[2])
photos = rx.Data.from_arrays(*made_up.photos(), copies="keep")
arms = rx.add_one(l2=rx.L2.tuned(), stop=rx.EarlyStopping(), flip=rx.Flip())
model = rx.models.Pretrained("weights")
study = tiny.study(arms, data=photos, model=model, metric=Right(), trials=2, corruptions=True)
assert not rx.run(study, "first", progress=False).failures
study = tiny.study(rx.add_one(dropout=rx.Dropout()), data=rx.Data("moons"), metric="auc")
rx.estimate(study, "second")
assert not rx.run(study, "second", progress=False).failures
print(os.getpid())
"""


@pytest.mark.parametrize(
    ("variable", "given", "expected"),
    [
        ("CUDA", {}, ["0", "1"]),
        ("CUDA", {"CUDA": "GPU-a,GPU-b,none"}, ["GPU-a", "GPU-b"]),
        ("HIP", {"HIP": "3,5", "CUDA": "0,1,2"}, ["3", "5"]),
        ("HIP", {"CUDA": "4,6"}, ["4", "6"]),
        ("HIP", {"ROCR": "4,6"}, ["0", "1"]),  # HIP counts among those that ROCR leaves
    ],
)
def test_each_worker_gets_one_of_the_allowed_gpus(variable, given, expected, monkeypatch):
    for name in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    for name, value in given.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    monkeypatch.setattr(machine, "_hardware", lambda _: ("gpu", 2, f"{variable}_VISIBLE_DEVICES"))
    workers = machine.survey(Options(), 10).workers
    assert [own[f"{variable}_VISIBLE_DEVICES"] for own in workers] == expected


@pytest.mark.slow
def test_the_commands_own_process_opens_no_gpu(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/telling.py").write_text(PLUGIN)
    (tmp_path / "script.py").write_text(SCRIPT)
    made_up.weights(tmp_path / "weights")
    variables = {name: own for name, own in os.environ.items() if "VISIBLE_DEVICES" not in name}
    variables["PYTHONPATH"] = f"{tmp_path}{os.pathsep}{Path(made_up.__file__).parent}"
    command = [sys.executable, "script.py"]
    parent = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True).strip()
    opened = dict(map(str.split, (tmp_path / "opened").read_text().splitlines()))
    assert parent not in opened
    assert {*opened.values()} == {"all", "0", "1"} and [*opened.values()].count("all") == 3
