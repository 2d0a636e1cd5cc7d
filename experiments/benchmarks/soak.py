"""Kill a study at random moments, and check that it ends in the table of an undisturbed one.

python experiments/benchmarks/soak.py [KILLS]      # 50 kills take about 12 minutes
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STUDY = """
import regulax as rx
study = rx.Study(
    data=rx.Data("digits"),
    model=rx.models.MLP(hidden=(64,)),
    training=rx.Training(rx.Adam.tuned(), epochs=60),
    arms=rx.add_one(all=(rx.Dropout(), rx.BatchNorm(), rx.EarlyStopping())),
    seeds=3,
    trials=2,
)
"""


def start(out):
    command = [sys.executable, "-m", "regulax", "run", "study.py", "--out", out]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "process_group": 0}
    return subprocess.Popen([*command, "--checkpoint-seconds", "0.1"], **options)


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in Path(out).glob("records/*.json")}


def main(wanted):
    Path("study.py").write_text(STUDY)
    assert start("calm").wait() == 0
    began = time.monotonic()
    assert start("timed").wait() == 0
    whole, table = time.monotonic() - began, Path("calm/table.csv").read_bytes()
    rng, kills, studies, saved = random.Random(0), 0, 0, 0
    while kills < wanted:
        studies += 1
        out, finished = f"killed{studies}", {}
        while True:
            process = start(out)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0.2, 0.8) * whole if kills < wanted else None)
            if process.returncode is not None:
                break
            # The command with its workers, or the command alone.
            rng.choice([os.killpg, os.kill])(process.pid, signal.SIGKILL)
            process.wait()
            kills += 1
            saved += any(Path(out).glob(".regulax/checkpoints/*"))
            assert finished.items() <= stamps(out).items(), "a finished run was lost or repeated"
            finished = stamps(out)
        assert process.returncode == 0, f"{out} ended with status {process.returncode}"
        assert Path(out, "table.csv").read_bytes() == table, f"{out} has another table"
        assert not any(Path(out).glob(".regulax/checkpoints/*")), f"{out} left checkpoints"
    print(
        f"{kills} kills of {studies} studies, {saved} with a checkpoint: every table is the same."
    )


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["REGULAX_CACHE"] = str(Path("cache").resolve())
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
