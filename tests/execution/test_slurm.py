"""These submit real jobs, so they run only where REGULAX_TEST_SLURM says that they may."""

import os
import subprocess
import time

import pytest
import tiny

import regulax as rx

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("REGULAX_TEST_SLURM"), reason="needs a Slurm cluster"),
]
METHOD = """
import pathlib, time
import regulax as rx

class Slow(rx.Regularizer):
    strength: float = 0.01

    def penalty(self, params):
        return self.strength * (params["logits"]["kernel"] ** 4).sum()

    def stopping(self, history):
        if len(history["epoch"]) > 1 and pathlib.Path("hold").exists():
            pathlib.Path("waiting").touch()
            time.sleep(1)
        return rx.Decision(False, True)
"""
ARMS = "rx.add_one(slow=Slow(rx.LogUniform(1e-3, 1)))"


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def until(condition):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(1)


def test_queued_jobs_use_a_snapshot_and_go_on_after_a_warning(tmp_path):
    (tmp_path / "method.py").write_text(METHOD)
    tiny.study_file(tmp_path, ARMS, "from method import Slow", epochs=40, more="trials=2")
    assert tiny.regulax("run", "study.py", "--out", "local", cwd=tmp_path).returncode == 0

    (tmp_path / "hold").touch()
    queued = tiny.regulax("run", "study.py", "--out", "out", "--slurm", "--jobs", 2, cwd=tmp_path)
    assert queued.returncode == 0, queued.stderr
    jobs = [line.split()[-1].rstrip(".") for line in queued.stdout.splitlines()[:3]]
    (tmp_path / "method.py").write_text("raise RuntimeError('edited while queued')")
    try:
        until((tmp_path / "waiting").exists)
        # What Slurm sends ahead of a time limit or a preemption.
        slurm("scancel", "--signal=USR2", f"{jobs[0]}_0", f"{jobs[0]}_1")
        until(lambda: list(tmp_path.glob("out/.regulax/checkpoints/*[0-9]")))
        until(lambda: slurm("squeue", "-h", "-j", jobs[0], "-r", "-o", "%t") == ["PD", "PD"])
        (tmp_path / "hold").unlink()
        slurm("scontrol", "update", f"JobId={jobs[0]}", "StartTime=now")
        until(lambda: not set(jobs) & set(slurm("squeue", "-h", "-o", "%F")))
    finally:
        subprocess.run(["scancel", *jobs], capture_output=True)
    assert tiny.outcomes(rx.read(tmp_path / "out")) == tiny.outcomes(rx.read(tmp_path / "local"))
    assert (tmp_path / "out" / "report.html").exists()
