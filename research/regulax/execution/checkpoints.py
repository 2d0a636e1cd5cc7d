"""Saving a pack's position, and going on from it."""

import shutil
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import jax

from regulax.errors import InputError
from regulax.execution.hosts import agreed, is_leader
from regulax.regularizers.base import Weights
from regulax.store import arrays
from regulax.store.folder import Folder
from regulax.training.loop import Engine, Position, member
from regulax.training.monitor import Monitor
from regulax.training.run import Run
from regulax.training.state import State


class Checkpoints:
    """One folder per run, named `<id>-<step>`, so that another pack or mesh can pick a run up."""

    def __init__(self, folder: Folder, ids: Sequence[str], engine: Engine) -> None:
        self._folder, self._ids, self._engine = folder, ids, engine

    def save(self, position: Position) -> None:
        states = self._engine.fetch(position.state)
        for index, (run, monitor) in enumerate(zip(self._ids, position.monitors, strict=True)):
            trees = {
                "state": member(states, index),
                "kept": monitor.kept,
                "crossed": monitor.crossed,
            }
            arrays.save(self._path(run, position.step), _flat(trees), {"notes": monitor.notes})
        # Older ones go only now, so that a kill always leaves a step that every run has.
        discard(self._folder, self._ids, but=position.step)

    def restore(self, runs: list[Run], like: State) -> Position | None:
        """The latest step that all runs have saved. A damaged one is skipped."""
        common = set.intersection(*(set(saved_steps(self._folder, run)) for run in self._ids))
        for step in agreed(sorted(common, reverse=True)):
            try:
                stored = [arrays.load(self._path(run, step)) for run in self._ids]
            except InputError:
                continue
            monitors = [Monitor(run) for run in runs]
            for monitor, (flat, about) in zip(monitors, stored, strict=True):
                monitor.notes = about["notes"]
                monitor.kept = _tree(flat, "kept", Weights(like.params, like.batch_stats))
                monitor.crossed = _tree(flat, "crossed", 0)
            state = self._engine.place([_tree(flat, "state", like) for flat, _ in stored])
            return Position(step, state, monitors)
        return None

    def _path(self, run: str, step: int) -> Path:
        return self._folder.checkpoints / f"{run}-{step}"


def discard(folder: Folder, runs: Container[str], but: int | None = None) -> None:
    for path in folder.checkpoints.glob("*") if is_leader() else ():
        run, _, step = path.name.partition("-")
        if run in runs and step != str(but):
            shutil.rmtree(path, ignore_errors=True)


def saved_steps(folder: Folder, run: str) -> list[int]:
    steps = (path.name.rpartition("-")[2] for path in folder.checkpoints.glob(f"{run}-*"))
    return sorted(int(step) for step in steps if step.isdigit())


def _flat(trees: dict[str, Any]) -> dict[str, Any]:
    return {
        f"{name}_{number}": leaf
        for name, tree in trees.items()
        for number, leaf in enumerate(jax.tree.leaves(tree))
    }


def _tree(flat: dict[str, Any], name: str, like: Any) -> Any:
    if f"{name}_0" not in flat:
        return None
    layout: Any = jax.tree.structure(like)
    return layout.unflatten(flat[f"{name}_{number}"] for number in range(layout.num_leaves))
