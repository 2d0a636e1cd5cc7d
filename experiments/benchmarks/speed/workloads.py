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


def parts(stored, inputs, seed: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The split that regulax draws for this seed, with pixels in 0 to 1."""
    rows = {part: stored[f"{part}{seed}"] for part in ("train", "validation", "test")}
    labels = stored["labels"]
    return {p: (inputs[own].astype(np.float32) / 255, labels[own]) for p, own in rows.items()}


def serve(train) -> None:
    """A peer's command line: FOLDER NAME EPOCHS SEED... It prints each run's accuracy and time."""
    folder, name, epochs, *seeds = sys.argv[1:]
    stored = np.load(f"{folder}/{name}.npz")
    inputs = stored["inputs"]
    for seed in map(int, seeds):
        began = time.perf_counter()
        accuracy = train(name, parts(stored, inputs, seed), int(epochs), seed)
        print(accuracy, time.perf_counter() - began, flush=True)
