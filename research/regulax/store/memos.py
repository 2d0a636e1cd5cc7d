"""What a command has found out, and keeps in the output folder to save the next one's time."""

import contextlib
import json
from typing import Any

import pydantic
import pydantic_core

from regulax import checksums, places
from regulax.store.folder import Folder


def read(folder: Folder, name: str, kind: Any) -> Any:
    """None if it is missing or damaged."""
    with contextlib.suppress(
        FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError
    ):
        if checksums.is_intact(content := json.loads(_file(folder, name).read_bytes())):
            return pydantic.TypeAdapter(kind).validate_python(content["value"])
    return None


def write(folder: Folder, name: str, value: Any) -> None:
    """It does nothing before a command has claimed the folder, as in a dry run."""
    content = checksums.sealed({"value": pydantic_core.to_jsonable_python(value)})
    if folder.private.exists():
        places.write(_file(folder, name), json.dumps(content).encode())


def _file(folder: Folder, name: str) -> places.Place:
    return folder.private / f"{name}.json"
