"""Folders of named arrays with a JSON description. The only module that knows Orbax."""

import errno
import json
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from regulax import checksums, places
from regulax.errors import InputError
from regulax.places import Place
from regulax.store.folder import ABOUT
from regulax.store.record import FORMAT

_OVERHEAD_BYTES = 2**20


def save(path: Place, arrays: dict[str, np.ndarray], about: dict[str, Any]) -> None:
    drafted(path, arrays, about)()


def drafted(
    path: Place, arrays: dict[str, np.ndarray], about: dict[str, Any]
) -> Callable[[], None]:
    """Write the arrays. They count once the returned function has added their description.

    Orbax always writes to a disk, since it cannot reach S3.
    """
    with places.draft_for(path) as draft:
        # Asked first, because Orbax meets a full disk with pages of tracebacks from its threads.
        needed = sum(leaf.nbytes for leaf in jax.tree.leaves(arrays)) + _OVERHEAD_BYTES
        if shutil.disk_usage(draft).free < needed:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(draft))
        try:
            _checkpointer().save(draft / "arrays", arrays)
        except ValueError as error:  # how TensorStore reports a full disk
            raise OSError(f"{path} could not be written: {str(error).splitlines()[0]}") from error
        about = {"format": FORMAT, **json.loads(json.dumps(about)), "arrays": _checksum(draft)}
        places.unlink(path / ABOUT)
        places.remove(path / "arrays")
        places.move_all(draft / "arrays", path / "arrays")
    return lambda: places.write(path / ABOUT, json.dumps(checksums.sealed(about)).encode())


def load(path: Place) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Damage raises InputError. A bucket that cannot be reached is no damage."""
    try:
        with places.on_disk(path) as local:
            about = _verified(local)
            if about["format"] > FORMAT:
                raise ValueError(f"it has format {about['format']}, from a newer regulax")
            return _checkpointer().restore(local / "arrays"), about
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} cannot be read: {str(error).splitlines()[0]}. If it is damaged, the study's "
            "own command makes it again."
        ) from error


def is_intact(path: Place) -> bool:
    try:
        with places.on_disk(path) as local:
            return bool(_verified(local))
    except (FileNotFoundError, ValueError):
        return False


def _verified(path: Path) -> dict[str, Any]:
    about = json.loads((path / ABOUT).read_bytes())
    if not checksums.is_intact(about) or about.get("arrays") not in (None, _checksum(path)):
        raise ValueError("its checksum does not match")
    return about


def _checksum(path: Path) -> int:
    return checksums.of_files(filter(Path.is_file, path.glob("arrays/**/*")))


def _checkpointer() -> Any:
    # Imported here, since it takes long and most runs save nothing.
    import orbax.checkpoint as ocp

    logging.getLogger("absl").setLevel(logging.CRITICAL)
    # Among several hosts, each reads or writes by itself.
    here = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=here, active_processes={here})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
