"""Time the same studies in regulax and its peers, from the command to the last result.

    python experiments/benchmarks/speed              # on an idle CPU
    python experiments/benchmarks/speed --gpu        # 64 runs, against PyTorch one after another

It needs scene15, mnist and fruits360 in $REGULAX_DATA. Peers are installed in their own
environment. Timings are appended to a file, so a stopped benchmark goes on where it was.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import studies
from workloads import WORKLOADS

from regulax.cache import cache_folder
from regulax.data import load, split

HERE = Path(__file__).resolve().parent
PEERS = ["torch==2.13.0", "scikit-learn", "numpy<2.6"]
KERAS = ["tensorflow-cpu==2.22.1", "keras==3.16.0"]
SMALL = ("table", "head")
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)
# The script, its environment, and whether there is a process per core.
SIDES = {
    "torch": ("peer_torch.py", ONE_THREAD, True),
    "keras": ("peer_keras.py", {**ONE_THREAD, "TUNED": "1"}, True),
    "tutorial": ("peer_keras.py", {}, False),
    "sklearn": ("peer_sklearn.py", ONE_THREAD, True),
    "torch-gpu": ("peer_torch.py", {"DEVICE": "cuda"}, False),
    "graphs": ("peer_torch.py", {"DEVICE": "cuda", "GRAPHS": "1"}, False),
}
MATRIX_RATE = """
import timeit, jax
a = jax.numpy.ones((2048, 2048))
product = jax.jit(lambda a: a @ a)
print(2 * 2048**3 / min(timeit.repeat(lambda: product(a).block_until_ready(), number=1, repeat=20)))
"""


def export(name, seeds, home):
    """Write the decoded data and its splits for the peers. Returns the FLOPs of one epoch."""
    data, workload = getattr(studies, name).data, WORKLOADS[name]
    dataset = load(data)
    splits = [vars(split(dataset, data, seed)) for seed in range(seeds)]
    rows = {f"{n}{seed}": p.rows for seed, parts in enumerate(splits) for n, p in parts.items()}
    np.savez(home / f"{name}.npz", inputs=dataset.inputs, labels=dataset.labels, **rows)
    training = (3 * workload.multiplications - workload.first_layer) * len(splits[0]["train"])
    return 2 * (training + workload.multiplications * len(splits[0]["validation"]))


def time_regulax(name, side, seeds, home):
    shutil.rmtree(home / "out", ignore_errors=True)
    if side == "cold":
        shutil.rmtree(cache_folder("programs"))
    study = f"{HERE / 'studies.py'}:{name}"
    command = [sys.executable, "-m", "regulax", "run", study, "--out", home / "out"]
    began = time.perf_counter()
    subprocess.run([*command, "--seeds", str(seeds)], check=True, capture_output=True)
    return time.perf_counter() - began, list(pd.read_csv(home / "out" / "runs.csv").test_accuracy)


def time_peer(name, side, seeds, wanted, home, python):
    """Seeds that are wanted but not run count at the quickest one's time."""
    script, variables, per_core = SIDES[side]
    cores = psutil.Process().cpu_affinity() if per_core else [None]
    command = [python, HERE / script, home, name, str(WORKLOADS[name].epochs)]
    variables = os.environ | variables | {"KERAS_BACKEND": "tensorflow"}
    began, processes = time.perf_counter(), []
    with (home / "peers.log").open("a") as log:
        for number, core in enumerate(cores):
            own = map(str, range(number, seeds, len(cores)))
            process = psutil.Popen(
                [*command, *own], env=variables, stdout=subprocess.PIPE, stderr=log
            )
            process.cpu_affinity([] if core is None else [core])
            processes.append(process)
        lines = [line for process in processes for line in process.communicate()[0].splitlines()]
    if len(lines) < seeds:
        sys.exit(f"{side} failed: see {home / 'peers.log'}")
    accuracies, seconds = np.loadtxt(lines, ndmin=2).T
    skipped = (wanted - seeds) * seconds.min() / len(cores)
    return time.perf_counter() - began + skipped, accuracies


def install_peers(home, keras):
    python = home / "peers" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", home / "peers"], check=True)
    wanted = PEERS + KERAS * keras
    subprocess.run([python, "-m", "pip", "install", "-q", *wanted], check=True)
    return python


def summarize(rows, flops):
    table = pd.DataFrame(rows)
    columns = {"repeats": ("seconds", "size"), "seconds": ("seconds", "median")}
    columns |= {"least": ("seconds", "min"), "most": ("seconds", "max")}
    columns |= {"seeds": ("seeds", "min"), "accuracy": ("accuracy", "mean")}
    table = table[table.workload.isin(flops)]
    for name, timed in table.groupby("workload", sort=False):
        own = timed.groupby("side", sort=False).agg(**columns)
        for cache in own.index.intersection(["cold", "warm"]):
            own[f"over {cache}"] = own.seconds / own.seconds[cache]
        own["GFLOP/s"] = flops[name] * WORKLOADS[name].epochs / own.seconds / 1e9
        print(f"\n{name}\n{own.round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, help="Time peers on fewer seeds, and scale up.")
    parser.add_argument("--sides", help=f"Some of cold,warm,{','.join(SIDES)}.")
    parser.add_argument("--workloads", help=f"Some of {','.join(WORKLOADS)}.")
    parser.add_argument("--peers", help="A Python that has the peers already.")
    parser.add_argument("--home", type=Path, default=Path("runs/speed"))
    options = parser.parse_args()
    home = options.home.resolve()
    home.mkdir(parents=True, exist_ok=True)
    os.environ["REGULAX_CACHE"] = str(home / "cache")
    names = (options.workloads or ("table,mlp" if options.gpu else ",".join(WORKLOADS))).split(",")
    sides = "cold,torch-gpu,warm,graphs" if options.gpu else "cold,torch,sklearn"
    sides = (options.sides or sides).split(",")
    python = options.peers or install_peers(home, bool({"keras", "tutorial"} & {*sides}))
    runs = {name: 64 if options.gpu else WORKLOADS[name].runs for name in names}
    flops = {name: export(name, runs[name], home) * runs[name] for name in names}

    log = home / ("gpu.jsonl" if options.gpu else "cpu.jsonl")
    log.touch()
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    plan = itertools.product(range(options.repeats), names, sides)
    for repeat, name, side in plan:
        if sum((row["workload"], row["side"]) == (name, side) for row in rows) > repeat:
            continue
        if side in (("keras", "tutorial") if name in SMALL else ("sklearn",)):
            continue
        count = (side in SIDES and options.peer_seeds) or runs[name]
        if side in SIDES:
            seconds, found = time_peer(name, side, count, runs[name], home, python)
        else:
            seconds, found = time_regulax(name, side, count, home)
        rows.append(
            {
                "workload": name,
                "side": side,
                "seeds": count,
                "seconds": seconds,
                "accuracy": np.mean(found),
            }
        )
        with log.open("a") as file:
            print(json.dumps(rows[-1]), file=file)
        print(f"{name}, {side}: {seconds:.1f} s", flush=True)
    summarize(rows, flops)
    rate = float(subprocess.check_output([sys.executable, "-c", MATRIX_RATE]))
    print(f"\nA 2048 x 2048 matrix product on the whole device: {rate / 1e9:.0f} GFLOP/s")


main()
