"""Peak memory of the largest process: in the demo, as runs are added, and on streamed data.

python experiments/benchmarks/memory.py      # about 4 minutes, and 4 GB of disk
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

DEMO = Path(__file__).parents[1] / "demo.py"


def peak(label, *arguments):
    command = [sys.executable, "-m", "regulax", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    began, parent = time.perf_counter(), psutil.Popen(command, **quiet)
    own = workers = 0
    while parent.poll() is None:
        with contextlib.suppress(psutil.Error):
            own = max(own, parent.memory_info().rss)
            workers = max([workers, *(child.memory_info().rss for child in parent.children())])
        time.sleep(0.1)
    if parent.returncode:
        sys.exit(f"{label} failed: {' '.join(command)}")
    seconds = time.perf_counter() - began
    print(
        f"{label}: {seconds:.0f} s; command {own / 1e6:.0f} MB, worker {workers / 1e6:.0f} MB",
        flush=True,
    )


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["REGULAX_CACHE"] = str(Path("cache").resolve())
    peak("The demo, cold", "run", DEMO, "--out", "cold")
    peak("The demo, warm", "run", DEMO, "--out", "warm")
    for runs in (20, 200):
        options = ("--arms", "dropout", "--epochs", 10, "--seeds", runs // 2)
        peak(f"{runs} runs", "run", DEMO, "--out", runs, *options)

    count, rng = 600_000, np.random.default_rng(0)  # ten times CIFAR-10: 1,843 MB
    np.savez(
        "large.npz", x=rng.integers(0, 256, (count, 32, 32, 3), np.uint8), y=np.arange(count) % 10
    )
    peak("Decoding 600,000 images, once", "inspect", "large.npz")
    options = "--model mlp --methods l2 --arms baseline --trials 0 --seeds 1 --epochs 1"
    peak("Training on them", "ablate", "large.npz", *options.split())
