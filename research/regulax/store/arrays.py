"""Folders of named arrays with a JSON description. The only module that knows Orbax."""

import errno
import json
import logging
import os
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from regulax.errors import InputError
from regulax.store.document import FORMAT

_OVERHEAD_BYTES = 2**20


def save(path: Path, arrays: dict[str, np.ndarray], about: dict[str, Any]) -> None:
    """Write the folder whole or not at all. In a distributed study, every process calls this."""
    draft = path.with_name(f"{path.name}.draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Asked first, because Orbax meets a full disk with pages of tracebacks from its threads.
    needed = sum(leaf.nbytes for leaf in jax.tree.leaves(arrays)) + _OVERHEAD_BYTES
    if shutil.disk_usage(path.parent).free < needed:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
    try:
        _checkpointer().save(draft / "arrays", arrays, force=True)
    except ValueError as error:  # how TensorStore reports a full or read-only disk
        shutil.rmtree(draft, ignore_errors=True)
        raise OSError(f"{path} could not be written: {str(error).splitlines()[0]}") from error
    if jax.process_index() == 0:
        (draft / "about.json").write_text(json.dumps({"format": FORMAT, **about}), "utf-8")
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)


def load(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        about = json.loads((path / "about.json").read_bytes())
        if about["format"] > FORMAT:
            raise ValueError(f"it has format {about['format']}, from a newer regulax")
        return _checkpointer().restore(path / "arrays"), about
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from error


def _checkpointer() -> Any:
    # Imported here, since it takes long and most runs save nothing.
    import orbax.checkpoint as ocp

    logging.getLogger("absl").setLevel(logging.CRITICAL)
    return ocp.PyTreeCheckpointer()
