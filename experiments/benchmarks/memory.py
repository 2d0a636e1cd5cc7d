"""Peak memory of the largest process: in the demo, as runs are added, and on streamed data.

    python experiments/benchmarks/memory.py            # about 4 minutes, and 4 GB of disk
    python experiments/benchmarks/memory.py --cap 1    # photos of ten times 1 GB: 14 GB of disk

For Linux. "Own" memory leaves out mapped files, whose pages the system can drop. The cap is on each
process's own memory, and the kernel enforces it (RLIMIT_DATA).
"""

import argparse
import contextlib
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from sklearn.datasets import load_sample_images

from regulax.data import read_rows

DEMO = Path(__file__).resolve().parents[1] / "demo.py"
SIDE, BATCH, CLASSES = 256, 256, 10
# The model costs next to nothing, so the time is that of feeding it.
STUDY = f"""
import regulax as rx

class Glance(rx.models.MLP):
    def __call__(self, x):
        return super().__call__(x[:, ::32, ::32])

data = rx.Data("photos", image_size={SIDE}, fit="crop", copies="keep", validation=0)
training = rx.Training(epochs=1)
study = rx.Study(data=data, model=Glance(), training=training, arms=rx.add_one(), seeds=1)
"""


def peak(label, *arguments, cap=None, images=0):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    command = [sys.executable, "-m", "regulax", *map(str, arguments)]
    began, before = time.perf_counter(), os.times()
    with Path("log").open("w") as log:
        parent = psutil.Popen(command, stdout=log, stderr=log, preexec_fn=cap and limit)
    resident, own = [0, 0], 0  # the first is for the command, and for its workers
    while parent.poll() is None:
        with contextlib.suppress(psutil.Error):
            for process in (parent, *parent.children()):
                memory, is_worker = process.memory_info(), process is not parent
                resident[is_worker] = max(resident[is_worker], memory.rss)
                own = max(own, memory.rss - memory.shared)
        time.sleep(0.1)
    if parent.returncode:
        sys.exit(f"{label} failed: {' '.join(command)}\n{Path('log').read_text()}")
    seconds, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
    print(
        f"{label}: {seconds:.0f} s, {cpu:.0f} CPU s; command {resident[0] / 1e6:.0f} MB, worker "
        f"{resident[1] / 1e6:.0f} MB; own {own / 1e6:.0f} MB"
        + f"; {images / seconds:,.0f} images a second"
        * bool(images),
        flush=True,
    )


def write_photos(count):
    """Distinct JPEGs of ImageNet's usual 500 x 375 pixels, cut from two real photos."""
    stream, photos = np.random.default_rng(0), load_sample_images().images
    for number in range(count):
        top, left = stream.integers(50, size=2)
        pixels = photos[number % 2][top : top + 375, left : left + 500].copy()
        pixels[100:108, 200:208] = stream.integers(0, 256, (8, 8, 3))
        (folder := Path("photos", str(number % CLASSES))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=90)


def stream(file):
    """Shuffled batches, as training reads them. Each row is read once, so none is cached."""
    with file.open("rb") as opened:
        os.fsync(opened)
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    stored = np.load(file, mmap_mode="r")
    rows = np.random.default_rng(0).permutation(len(stored))
    for source in ("the disk", "the system's cache"):
        began = time.perf_counter()
        for first in range(0, len(rows), BATCH):
            read_rows(stored, rows[first : first + BATCH])
        rate = len(rows) / (time.perf_counter() - began)
        print(f"  Shuffled reads from {source}: {rate:,.0f} images a second", flush=True)


def capped(cap, times):
    count = round(times * cap / (SIDE * SIDE * 3))
    write_photos(count)
    Path("study.py").write_text(STUDY)
    print(f"{count:,} photos, {times * cap / 1e9:g} GB once decoded", flush=True)
    inspect = "inspect", "photos", "--image-size", SIDE, "--fit", "crop", "--copies", "keep"
    peak("  First load", *inspect, cap=cap, images=count)
    peak("  Second load", *inspect, cap=cap)
    peak("  An epoch, scores and report", "run", "study.py", cap=cap)
    stream(next(Path("cache").rglob("inputs.npy")))


def studies():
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


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["REGULAX_CACHE"] = str(Path("cache").resolve())
        yield


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--cap", type=float, help="in GB")
if gigabytes := parser.parse_args().cap:
    for times in (1, 10):
        with scratch():
            capped(round(gigabytes * 1e9), times)
else:
    with scratch():
        studies()
