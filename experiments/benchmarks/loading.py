"""Time and peak memory of loading many small files, and large photos.

    python experiments/benchmarks/loading.py [--files 150000] [--photos 200] [--scratch DIR]

The images are made in a temporary folder. Each load is a fresh process, timed from its start.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 10
LOAD = """
import resource, sys
from regulax.data import Data, load
dataset = load(Data(sys.argv[1]), max_side=64)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(dataset.inputs.nbytes, peak if sys.platform == "darwin" else peak * 1024)
"""


def write_images(root: Path, count: int, size: tuple[int, int]) -> None:
    """Distinct JPEGs of (width, height)."""
    stream = np.random.default_rng(0)
    for label in range(CLASSES):
        (root / str(label)).mkdir(parents=True)
    for number in range(count):
        coarse = Image.fromarray(stream.integers(0, 256, (12, 16, 3), np.uint8))
        picture = coarse.resize(size, Image.Resampling.NEAREST)
        picture.save(root / str(number % CLASSES) / f"{number}.jpg")


def measure(root: Path, cache: Path) -> tuple[float, int, int]:
    """(seconds, decoded bytes, peak resident bytes)."""
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", LOAD, root], env=os.environ | {"REGULAX_CACHE": str(cache)}
    )
    decoded, peak = map(int, output.split())
    return time.perf_counter() - start, decoded, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=150_000)
    parser.add_argument("--photos", type=int, default=200)
    parser.add_argument("--scratch", type=Path, help="where the temporary folder goes")
    options = parser.parse_args()
    print("| Images | At full size | Decoded | First load | Second load |")
    print("|---|---|---|---|---|")
    for count, (width, height) in ((options.files, (32, 32)), (options.photos, (4000, 3000))):
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            root, cache = Path(scratch, "images"), Path(scratch, "cache")
            # Apart, because a child inherits its parent's peak memory.
            with ProcessPoolExecutor(1) as writer:
                writer.submit(write_images, root, count, (width, height)).result()
            loads = [measure(root, cache) for _ in range(2)]
        cells = [
            f"{count:,} of {width} x {height}",
            f"{count * width * height * 3 / 1e6:,.0f} MB",
            f"{loads[0][1] / 1e6:,.0f} MB",
            *(f"{peak / 1e6:,.0f} MB, {seconds:.1f} s" for seconds, _, peak in loads),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
