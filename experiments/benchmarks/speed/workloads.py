"""The studies that every side runs. This file imports nothing that a peer's environment lacks."""

import sys
import time
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Workload:
    data: str
    image_size: int
    batch: int
    epochs: int
    multiplications: int  # in the forward pass of one example
    first_layer: int  # of those, in the layer that needs no gradient for its input
    runs: int = 12
    per_class: int | None = None


WORKLOADS = {
    "scene": Workload("scene15", 28, 32, 30, 6_188_640, 93_312),
    "mlp": Workload("mnist", 28, 32, 12, 268_800, 200_704),
    "fruit": Workload("fruits360", 20, 20, 10, 2_173_342, 614_400),
    "table": Workload("mnist", 8, 32, 40, 25_856, 8192, runs=256, per_class=150),
    "head": Workload("mnist", 20, 32, 40, 4000, 4000, runs=256, per_class=150),
}


def serve(train, place=np.asarray) -> None:
    """A peer's command line: FOLDER NAME EPOCHS SEED... It prints each run's accuracy and time.

    Each run gets regulax's split for its seed. The data is standardized and placed only once.
    """
    folder, name, epochs, *seeds = sys.argv[1:]
    stored = np.load(f"{folder}/{name}.npz")
    inputs = stored["inputs"].astype(np.float32)
    pixels = inputs[stored["train0"]].reshape(-1, inputs.shape[-1])
    mean, deviation = (f(0, dtype="float64").astype("float32") for f in (pixels.mean, pixels.std))
    x, y = place((inputs - mean) / deviation), place(stored["labels"].astype(np.int64))
    for seed in map(int, seeds):
        began = time.perf_counter()
        rows = {part: place(stored[f"{part}{seed}"]) for part in ("train", "validation", "test")}
        parts = {part: (x[own], y[own]) for part, own in rows.items()}
        print(train(name, parts, int(epochs), seed), time.perf_counter() - began, flush=True)
