"""A run's state and monitor at some step. Each run has its own, so any pack can pick it up."""

import dataclasses
from collections.abc import Callable, Container, Sequence
from typing import Any

import jax
import numpy as np
import pydantic

from regulax import places
from regulax.errors import InputError
from regulax.places import Place
from regulax.regularizers.base import Weights
from regulax.store import arrays, migrations
from regulax.store.folder import ABOUT, Folder
from regulax.training.monitor import Monitor, Notes
from regulax.training.run import Run
from regulax.training.step import State
from regulax.training.stopping import replay


def save(paths: Sequence[Place], states: Sequence[State], monitors: Sequence[Monitor]) -> None:
    """All appear at once: a kill between two would part the pack, and so change its rounding."""
    endings = [*map(_drafted, paths, states, monitors)]
    places.each(lambda end: end(), endings, paths[0])


def _drafted(path: Place, state: State, monitor: Monitor) -> Callable[[], None]:
    trees = {"state": state, "kept": monitor.kept, "crossed": monitor.crossed}
    leaves = {_name(where): leaf for where, leaf in jax.tree.leaves_with_path(trees)}
    return arrays.drafted(path, leaves, {"notes": dataclasses.asdict(monitor.notes)})


def load(path: Place, run: Run, like: State) -> tuple[State, Monitor]:
    """The saved state and monitor. Damage, or rules that now decide otherwise, raise InputError."""
    (leaves, about), monitor = arrays.load(path), Monitor(run)
    is_old, notes = about["format"] == 1, about["notes"]

    def tree(name: str, like: Any) -> Any:
        places, layout = jax.tree.flatten_with_path({name: like})
        # Format 1 numbered the leaves.
        names = [f"{name}_{n}" if is_old else _name(at) for n, (at, _) in enumerate(places)]
        if missing := {*names} - leaves.keys():
            raise InputError(f"{path} was made by another program, and lacks {min(missing)}.")
        return jax.tree.unflatten(layout, [leaves[n] for n in names])[name]

    has = {name.partition("_" if is_old else "/")[0] for name in leaves}
    if "kept" in has:
        monitor.kept = tree("kept", Weights(like.params, like.batch_stats))
    if "crossed" in has:
        task, labels = run.blueprint.task, run.validation.labels
        logits = leaves["crossed_0"] if is_old else np.zeros((1, task.outputs), np.float32)
        outcomes = task.outcomes(run.metrics, logits, labels[: len(logits)])
        monitor.crossed = jax.tree.map(np.array, outcomes if is_old else tree("crossed", outcomes))
    if is_old:
        notes = migrations.checkpoint_notes(notes)
        rulings = {"warmup": run.warmup(), "halves": notes["halves"], "decisions": []}
        notes["rulings"] = rulings if run.stoppers else None
    monitor.notes = pydantic.TypeAdapter(Notes).validate_python(notes)
    if seen := monitor.notes.rulings:
        decisions = replay(run.stoppers, run.metric, monitor.notes.history, seen)
        if not is_old and decisions != seen.decisions:
            raise InputError(f"{path} was made under another stopping rule.")
        seen.decisions = decisions
    return tree("state", like), monitor


def saved_steps(folder: Folder) -> dict[str, list[int]]:
    """By run."""
    steps: dict[str, list[int]] = {}
    for name, _, file in (name.partition("/") for name in places.times(folder.checkpoints)):
        run, _, step = name.partition("-")
        if file == ABOUT and step.isdigit():
            steps.setdefault(run, []).append(int(step))
    return steps


def discard(folder: Folder, runs: Container[str], before: int | None = None) -> None:
    for path in folder.checkpoints.glob("*"):
        run, _, step = path.name.partition("-")
        if run in runs and not (before and step.isdigit() and int(step) >= before):
            places.remove(path)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
