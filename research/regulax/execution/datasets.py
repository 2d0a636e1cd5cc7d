"""The data sets of a study and their splits, each made once."""

import dataclasses
import functools
import operator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from regulax.data import Data, Dataset, Part, Split, encoding, load, split, standardization
from regulax.data.entries import Lease
from regulax.data.examples import Column, strata_of
from regulax.execution import stems
from regulax.execution.jobs import DataFile
from regulax.models.pretrained import Pretrained
from regulax.platforms import Do
from regulax.stats.marks import too_small
from regulax.store.manifest import Plane
from regulax.store.record import BOUNDARY
from regulax.training.evaluation import Measure
from regulax.training.run import pick
from regulax.training.tasks import Prediction, task_for

_GRID = 41
_DRAWN_POINTS = 400
_DRAWN_CLASSES = 10


class Datasets:
    def __init__(self, progress: bool, do: Do = operator.call) -> None:
        self._progress, self.do = progress, do
        self._loaded: dict[Any, Dataset] = {}
        self._stems: dict[tuple[Path, stems.Cached], Lease] = {}
        self.pinned = functools.cache(Pretrained.pinned)
        self.split = functools.cache(self._split)
        self.moments = functools.cache(self._moments)
        self.encoded = functools.cache(self._encoded)
        self.plane = functools.cache(self._plane)
        self.measures = functools.cache(self._measures)

    def load(self, data: Data) -> Dataset:
        if data.loading_key not in self._loaded:
            self._loaded[data.loading_key] = load(data, progress=self._progress)
        return self._loaded[data.loading_key]

    def task(self, data: Data) -> Prediction:
        return task_for(self.load(data).classes)

    def file(self, dataset: Dataset, title: str, stem: stems.Cached | None) -> DataFile:
        about: dict[str, Any] = {"classes": dataset.classes, "preprocessing": dataset.preprocessing}
        about["scale"] = dataset.scale
        path = Path(dataset.inputs.filename)  # type: ignore[attr-defined]
        if stem:
            if (path, stem) not in self._stems:
                self._stems[path, stem] = stems.outputs(
                    dataset, stem, title, self._progress, self.do
                )
            path = self._stems[path, stem].folder / "inputs.npy"
        return DataFile(dataset.fingerprint, path, about, stem)

    def class_sizes(self, data: Data) -> tuple[np.ndarray, tuple[int, ...]]:
        """The sizes of the classes to choose by, and those too small. No test label counts."""
        clean = dataclasses.replace(data, label_noise=0.0)
        parts = self.split(clean, 0, None if data.folds else 0, False)
        counts = np.bincount(strata_of(np.r_[parts.train.labels, parts.validation.labels]))
        small = too_small(counts) if len(too_small(counts)) < len(counts) - 1 else ()
        return np.delete(counts, small), small

    def held_out(self, data: Data, seed: int, fold: int | None) -> np.ndarray:
        return self.load(data).groups_of(self.split(data, seed, fold, False).validation.rows)

    def _split(self, data: Data, seed: int, fold: int | None, refit: bool) -> Split:
        parts = split(self.load(data), data, seed, fold)
        if not refit:
            return parts
        train, held = parts.train, parts.validation
        both = Part(np.r_[train.rows, held.rows], np.r_[train.labels, held.labels])
        return Split(pick(both, np.argsort(both.rows)), pick(held, slice(0)), parts.test)

    def _moments(self, data: Data, *place: Any) -> tuple[np.ndarray, np.ndarray]:
        dataset, rows = self.load(data), self.split(data, *place).train.rows
        if dataset.columns:
            return encoding.moments(dataset, rows, self.encoded(data, *place)[1])
        return standardization(dataset, rows)

    def _encoded(self, data: Data, *place: Any) -> tuple[tuple[Column, ...], encoding.Encoding]:
        dataset, rows = self.load(data), self.split(data, *place).train.rows
        columns = tuple(encoding.fitted(dataset, rows, data.bins))
        return columns, encoding.encoding_of(columns, dataset.columns)

    def _plane(self, data: Data) -> Plane | None:
        dataset = self.load(data)
        if (
            dataset.shape != (2,)
            or dataset.columns
            or not 0 < len(dataset.classes) <= _DRAWN_CLASSES
        ):
            return None
        train = self.split(data, 0, 0, False).train
        points = dataset.inputs[train.rows].astype(float)
        margin = 0.1 * np.ptp(points, axis=0) + 1e-6
        (left, bottom), (right, top) = points.min(0) - margin, points.max(0) + margin
        return Plane(
            extent=(left, right, bottom, top),
            points=points[:_DRAWN_POINTS].tolist(),
            labels=train.labels[:_DRAWN_POINTS].tolist(),
        )

    def _measures(self, data: Data) -> dict[str, Measure]:
        plane = self.plane(data)
        if plane is None:
            return {}
        return {BOUNDARY: Measure(functools.partial(_boundary, plane.extent))}


def _boundary(extent: tuple[float, float, float, float], model: Any) -> Any:
    axes = np.meshgrid(np.linspace(*extent[:2], _GRID), np.linspace(*extent[2:], _GRID))
    grid = np.stack(axes, axis=-1).reshape(-1, 2).astype(np.float32)
    return jnp.round(model.predict(jnp.asarray(grid)), 2).reshape(_GRID, _GRID, -1)
