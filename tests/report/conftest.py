"""Made-up studies: real manifests and records, with outcomes drawn instead of trained."""

import zlib
from collections import Counter

import numpy as np
import pytest
from scipy.special import ndtri

from regulax import report
from regulax.execution.identity import metric_entry
from regulax.store.folder import Folder
from regulax.store.manifest import ArmEntry, Manifest, SettingEntry
from regulax.store.record import Environment, Packed, Record, Scores
from regulax.training.tasks import Classification

ENVIRONMENT = Environment(versions={"jax": "0.10.2"}, device="cpu", precision="float32")
METRICS = {own.name: metric_entry(own, Classification(3)) for own in Classification.metrics}


def generator(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


class Study:
    """Builds one output folder. Add arms, close a setting, repeat; then read it."""

    def __init__(self, path, seeds=5, counts=(100, 100, 100), epochs=6):
        self.folder = Folder(path)
        self.seeds = list(range(seeds))
        self.counts = list(counts)
        self.epochs = epochs
        self.arms = []
        self.settings = []

    def scores(self, correct, examples="fixed", counts=None):
        counts = list(counts or self.counts)
        correct = np.asarray(correct, bool)
        labels = np.repeat(np.arange(len(counts)), counts)
        right = np.bincount(labels, correct, len(counts)).astype(int)
        guesses = (
            labels + generator(examples).integers(1, min(4, len(counts)), len(labels))
        ) % len(counts)
        mistakes = Counter(zip(labels[~correct].tolist(), guesses[~correct].tolist(), strict=True))
        shares = [k / n for k, n in zip(right, counts, strict=True) if n]
        values = {"accuracy": correct.mean(), "balanced_accuracy": np.mean(shares)}
        marks = dict.fromkeys(values, Packed.of(correct)) | {"loss": Packed.of(2.0 * ~correct)}
        wrong = 1 - correct.mean()
        return Scores(
            values=values | {"loss": 2 * wrong, "calibration_error": wrong / 2},
            count=len(correct),
            class_counts=counts,
            class_correct=right.tolist(),
            confusion=[(*cell, n) for cell, n in mistakes.items()],
            reliability=[(20, c, c * correct.mean()) for c in (0.45, 0.65, 0.85, 0.98)],
            marks=marks,
            examples=examples,
        )

    def draw(self, accuracy, *names):
        size = sum(self.counts)
        difficulty = generator("examples").normal(size=size)
        return 0.96 * difficulty + 0.28 * generator(*names).normal(size=size) < ndtri(accuracy)

    def arm(
        self, name, accuracy=0.8, *, correct=None, status=(), examples="fixed", record=None, **entry
    ):
        """`status` maps seeds to diverged, failed or missing; `record` overrides record fields."""
        runs = {}
        for seed in self.seeds:
            runs[seed] = f"{len(self.settings)}-{len(self.arms)}-{seed}"
            state = dict(status).get(seed, "ok")
            if state == "missing":
                continue
            bits = self.draw(accuracy, runs[seed]) if correct is None else correct[seed]
            epochs = np.arange(1, self.epochs + 1)
            rise = 1 - np.exp(-4 * epochs / self.epochs)
            wobble = generator(runs[seed]).normal(0, 0.01, self.epochs)
            fields = {
                "id": runs[seed],
                "seed": seed,
                "status": state,
                "error": None if state == "ok" else "ValueError: [bold]no <luck>",
                "environment": ENVIRONMENT,
                "epochs_trained": self.epochs,
                "chosen_epoch": self.epochs - seed % 3,
                "history": {
                    "epoch": epochs.tolist(),
                    "train_loss": (2.02 - 2 * rise).tolist(),
                    "validation_loss": (2 - 2 * accuracy * rise + 3 * wobble).tolist(),
                    "train_accuracy": rise.tolist(),
                    "validation_accuracy": (accuracy * rise + wobble).tolist(),
                },
                "train": self.scores(self.draw(0.98, runs[seed], "train")),
                "validation": self.scores(self.draw(accuracy, runs[seed], "val"), f"split {seed}"),
                "test": self.scores(bits, examples),
            }
            fields |= record or {}
            scores = {part: fields.pop(part) for part in ("train", "validation", "test")}
            scores = {part: own for part, own in scores.items() if own and state == "ok"}
            self.folder.write_record(Record(**fields, scores=scores))
        tests = {seed: {"test": "test"} for seed in runs}
        self.arms.append(ArmEntry(name=name, runs=runs, tests=tests, **entry))
        return self

    def copy(self, name, of=0):
        self.arms.append(ArmEntry(name=name, runs=self.arms[of].runs, tests=self.arms[of].tests))
        return self

    def setting(self, name="digits", metric="accuracy", **entry):
        size = sum(self.counts)
        fields = {
            "data": {"class": "Data", "args": ["digits"], "fields": {}},
            "model": {"class": "MLP", "fields": {"hidden": [128, 128]}},
            "training": {"class": "Training", "fields": {"epochs": 6}},
            "metric": METRICS[metric],
            "task_metrics": [*METRICS.values()],
            "classes": [f"class {index}" for index in range(len(self.counts))],
            "shape": [8, 8, 1],
            "fingerprint": "0123456789abcdef",
            "sizes": {"train": 3 * size, "validation": size, "test": size},
        }
        self.settings.append(SettingEntry(name=name, arms=self.arms, **fields | entry))
        self.arms = []
        return self

    def read(self, reference=None, **manifest):
        if self.arms:
            self.setting()
        if not manifest.get("tested", True):
            self.settings = [s.but(arms=[a.but(tests={}) for a in s.arms]) for s in self.settings]
        fields = {"name": "demo", "command": "regulax run demo.py", "seeds": self.seeds}
        self.folder.write_manifest(Manifest(settings=self.settings, **fields | manifest))
        return report.read(self.folder.path, reference)


@pytest.fixture(scope="session")
def new_study(tmp_path_factory):
    return lambda path=None, **options: Study(path or tmp_path_factory.mktemp("study"), **options)


@pytest.fixture
def study(new_study):
    return new_study()
