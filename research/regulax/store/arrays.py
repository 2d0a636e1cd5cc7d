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

from regulax import checksums
from regulax.errors import InputError
from regulax.store.record import FORMAT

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
        about = {"format": FORMAT, **json.loads(json.dumps(about)), "arrays": _checksum(draft)}
        (draft / "about.json").write_text(json.dumps(checksums.sealed(about)), "utf-8")
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)


def load(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        about = _verified(path)
        if about["format"] > FORMAT:
            raise ValueError(f"it has format {about['format']}, from a newer regulax")
        return _checkpointer().restore(path / "arrays"), about
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} cannot be read: {str(error).splitlines()[0]}. If it is damaged, the study's "
            "own command makes it again."
        ) from error


def is_intact(path: Path) -> bool:
    try:
        return bool(_verified(path))
    except (FileNotFoundError, ValueError):
        return False


def _verified(path: Path) -> dict[str, Any]:
    about = json.loads((path / "about.json").read_bytes())
    if not checksums.is_intact(about) or about.get("arrays") not in (None, _checksum(path)):
        raise ValueError("its checksum does not match")
    return about


def _checksum(path: Path) -> int:
    return checksums.of_files(filter(Path.is_file, path.glob("arrays/**/*")))


def _checkpointer() -> Any:
    # Imported here, since it takes long and most runs save nothing.
    import orbax.checkpoint as ocp

    logging.getLogger("absl").setLevel(logging.CRITICAL)
    return ocp.PyTreeCheckpointer()
