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
    epochs: int  # enough for three minutes of the best peer, with 12 runs on two cores
    multiplications: int  # in the forward pass of one example
    first_layer: int  # of those, in the layer that needs no gradient for its input


WORKLOADS = {
    "scene": Workload("scene15", 28, 32, 30, 6_188_640, 93_312),
    "mlp": Workload("mnist", 28, 32, 12, 268_800, 200_704),
    "fruit": Workload("fruits360", 20, 20, 10, 2_173_342, 614_400),
}


def parts(folder: str, name: str, seed: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The split that regulax draws for this seed, with pixels in 0 to 1."""
    with np.load(f"{folder}/{name}.npz") as stored:
        inputs, labels = stored["inputs"], stored["labels"]
        rows = {part: stored[f"{part}{seed}"] for part in ("train", "validation", "test")}
    return {p: (inputs[own].astype(np.float32) / 255, labels[own]) for p, own in rows.items()}


def serve(train) -> None:
    """A peer's command line: FOLDER NAME EPOCHS SEED... It prints each run's accuracy and time."""
    folder, name, epochs, *seeds = sys.argv[1:]
    for seed in map(int, seeds):
        began = time.perf_counter()
        accuracy = train(name, parts(folder, name, seed), int(epochs), seed)
        print(accuracy, time.perf_counter() - began, flush=True)
