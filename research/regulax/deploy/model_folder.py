"""The folder of a final model. It needs nothing outside itself, and other programs can read it."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax import checksums
from regulax.errors import InputError
from regulax.store.record import FORMAT
from regulax.wording import listed, printable

DESCRIPTION, WEIGHTS, ONNX = "model.json", "model.safetensors", "model.onnx"
WORK = ".training"  # the run's checkpoints, until the model is written

Arrays = dict[str, Any]  # nested to any depth


def holds_model(path: Path) -> bool:
    """Whole or not."""
    return any((path / name).exists() for name in (DESCRIPTION, WORK))


def check(path: Path) -> None:
    """Refuse a folder that holds anything but an earlier model, or the start of one."""
    if path.exists() and not path.is_dir():
        raise InputError(f"The output folder {path} is a file.")
    try:
        ours = {DESCRIPTION, *_description(path)["files"]}
    except (OSError, ValueError):
        ours = set()
    if (path / WORK).is_dir():
        ours |= {WORK, DESCRIPTION, WEIGHTS, ONNX}
    if others := sorted({file.name for file in path.glob("*")} - ours):
        raise InputError(
            f"{path} holds {listed(map(printable, others))}, which is no part of a model that "
            "regulax wrote. Choose a new or empty output folder."
        )


def save(path: Path, arrays: Arrays, about: dict[str, Any], onnx: bytes | None) -> None:
    """An earlier model is replaced only once all files of this one are on the disk."""
    named = {
        "/".join(quote(key, safe="") for key in keys): np.asarray(leaf, order="C")
        for keys, leaf in flatten_dict(arrays).items()
    }
    contents = {WEIGHTS: safetensors.numpy.save(named)} | ({ONNX: onnx} if onnx else {})
    (drafts := path / WORK).mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (drafts / name).write_bytes(content)
    files = {name: checksums.of_files([drafts / name]) for name in contents}
    about = json.loads(json.dumps({"format": FORMAT, **about, "files": files}))
    text = json.dumps(checksums.sealed(about), indent=1, allow_nan=False)
    (drafts / DESCRIPTION).write_text(f"{text}\n", "utf-8")
    (path / ONNX).unlink(missing_ok=True)
    for name in (*contents, DESCRIPTION):
        (drafts / name).replace(path / name)


def load(path: Path) -> tuple[Arrays, dict[str, Any]]:
    if not (path / DESCRIPTION).exists():
        raise InputError(f"{path} is not finished. Repeat its `regulax finalize` command.")
    try:
        about = _description(path)
        if about["format"] > FORMAT:
            raise ValueError(f"it has format {about['format']}, from a newer regulax")
        if not checksums.is_intact(about):
            raise ValueError(f"{DESCRIPTION} was damaged or edited")
        if checksums.of_files([path / WEIGHTS]) != about["files"][WEIGHTS]:
            raise ValueError(f"{WEIGHTS} is damaged, or belongs to another model")
    except (OSError, ValueError) as error:
        raise InputError(f"The model in {path} cannot be read: {error}.") from error
    named = safetensors.numpy.load_file(path / WEIGHTS)
    flat = {tuple(map(unquote, name.split("/"))): leaf for name, leaf in named.items()}
    return unflatten_dict(flat), about


def _description(path: Path) -> dict[str, Any]:
    about = json.loads((path / DESCRIPTION).read_bytes())
    if not isinstance(about, dict) or not about.keys() >= {"format", "origin", "files", "checksum"}:
        raise ValueError(f"regulax did not write its {DESCRIPTION}")
    return about
