"""Time and memory to load a large table, each in a new process with an empty cache.

python experiments/benchmarks/tables.py [ROWS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

LOAD = """
import sys, time
import pandas, pyarrow.parquet, scipy.sparse.csgraph
import regulax as rx
from regulax.data import load

def memory(field):
    lines = open("/proc/self/status").read().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024

before, began = memory("VmRSS"), time.perf_counter()
load(rx.Data(sys.argv[1], target="y"))
print(time.perf_counter() - began, memory("VmHWM") - before)
"""


def tables(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, rows)
    numbers = {f"x{n}": rng.normal(size=rows).round(4) for n in range(12)}
    yield "12 numbers", pd.DataFrame(numbers | {"y": y})
    mixed = {
        "id": np.arange(rows),
        **{name: numbers[name] for name in ("x0", "x1", "x2", "x3")},
        "count": np.where(rng.random(rows) < 0.1, np.nan, rng.poisson(30, rows)),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, rows), "D"),
        "region": rng.choice(["north", "south", "east", "west"], rows),
        "product": np.char.add("product-", rng.integers(0, 100_000, rows).astype(str)),
        "order": np.char.add("order-", rng.permutation(rows).astype(str)),
    }
    yield "Numbers, a date, 100,000 categories, two identifiers", pd.DataFrame(mixed | {"y": y})
    digits = {f"x{n}": rng.integers(0, 10, rows) for n in range(20)}
    yield "20 single digits", pd.DataFrame(digits | {"y": y})


def main(rows=1_000_000):
    print("| Table | File | Time | Memory | Times the file |", "|---|---|---|---|---|", sep="\n")
    for name, frame in tables(rows):
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "table.csv"), index=False)
            environment = os.environ | {"REGULAX_CACHE": folder}
            output = subprocess.check_output([sys.executable, "-c", LOAD, path], env=environment)
            (seconds, memory), size = map(float, output.split()), path.stat().st_size
        cells = f"{size / 1e6:.0f} MB | {seconds:.1f} s | {memory / 1e6:.0f} MB"
        print(f"| {name} | {cells} | {memory / size:.1f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
