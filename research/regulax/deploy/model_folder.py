"""The folder of a final model. It needs nothing outside itself, and other programs can read it."""

import json
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax import checksums, places
from regulax.errors import InputError
from regulax.places import Place
from regulax.store.record import FORMAT
from regulax.wording import listed, printable

DESCRIPTION, WEIGHTS, ONNX = "model.json", "model.safetensors", "model.onnx"
WORK = ".training"  # the run's checkpoints, until the model is written

Arrays = dict[str, Any]  # nested to any depth


def holds_model(path: Place) -> bool:
    """Whole or not."""
    return any((path / name).exists() for name in (DESCRIPTION, WORK))


def check(path: Place) -> None:
    """Refuse a folder that holds anything but an earlier model, or the start of one."""
    if path.is_file():
        raise InputError(f"The output folder {path} is a file.")
    try:
        ours = {DESCRIPTION, *_description(path)["files"]}
    except (FileNotFoundError, IsADirectoryError, ValueError):
        ours = set()
    if (path / WORK).is_dir():
        ours |= {WORK, DESCRIPTION, WEIGHTS, ONNX}
    if others := sorted({file.name for file in path.glob("*")} - ours):
        raise InputError(
            f"{path} holds {listed(map(printable, others))}, which is no part of a model that "
            "regulax wrote. Choose a new or empty output folder."
        )


def save(path: Place, arrays: Arrays, about: dict[str, Any], onnx: bytes | None) -> None:
    """An earlier model is replaced only once all files of this one are on the disk."""
    named = {
        "/".join(quote(key, safe="") for key in keys): np.asarray(leaf, order="C")
        for keys, leaf in flatten_dict(arrays).items()
    }
    contents = {WEIGHTS: safetensors.numpy.save(named)} | ({ONNX: onnx} if onnx else {})
    files = {name: checksums.of_content(name, content) for name, content in contents.items()}
    about = json.loads(json.dumps({"format": FORMAT, **about, "files": files}))
    text = json.dumps(checksums.sealed(about), indent=1, allow_nan=False)
    contents[DESCRIPTION] = f"{text}\n".encode()
    for name, content in contents.items():
        places.write(path / WORK / name, content)
    places.unlink(path / ONNX)
    for name in contents:
        places.move(path / WORK / name, path / name)


def load(path: Place) -> tuple[Arrays, dict[str, Any]]:
    if not (path / DESCRIPTION).exists():
        raise InputError(f"{path} is not finished. Repeat its `regulax finalize` command.")
    try:
        about = _description(path)
        if about["format"] > FORMAT:
            raise ValueError(f"it has format {about['format']}, from a newer regulax")
        if not checksums.is_intact(about):
            raise ValueError(f"{DESCRIPTION} was damaged or edited")
        content = (path / WEIGHTS).read_bytes()
        if checksums.of_content(WEIGHTS, content) != about["files"][WEIGHTS]:
            raise ValueError(f"{WEIGHTS} is damaged, or belongs to another model")
    except (OSError, ValueError) as error:
        raise InputError(f"The model in {path} cannot be read: {error}.") from error
    named = safetensors.numpy.load(content)
    flat = {tuple(map(unquote, name.split("/"))): leaf for name, leaf in named.items()}
    return unflatten_dict(flat), about


def _description(path: Place) -> dict[str, Any]:
    about = json.loads((path / DESCRIPTION).read_bytes())
    if not isinstance(about, dict) or not about.keys() >= {"format", "origin", "files", "checksum"}:
        raise ValueError(f"regulax did not write its {DESCRIPTION}")
    return about
