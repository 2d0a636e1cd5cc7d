"""What a command has found out, and keeps in the output folder to save the next one's time."""

import contextlib
import json
import uuid
from pathlib import Path
from typing import Any

import pydantic
import pydantic_core

from regulax import checksums
from regulax.store.folder import Folder


def read(folder: Folder, name: str, kind: Any) -> Any:
    """None if it is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if checksums.is_intact(content := json.loads(_file(folder, name).read_bytes())):
            return pydantic.TypeAdapter(kind).validate_python(content["value"])
    return None


def write(folder: Folder, name: str, value: Any) -> None:
    """It does nothing before a command has claimed the folder, as in a dry run."""
    content = checksums.sealed({"value": pydantic_core.to_jsonable_python(value)})
    with contextlib.suppress(FileNotFoundError):
        (draft := _file(folder, f".{uuid.uuid4().hex}")).write_text(json.dumps(content))
        draft.replace(_file(folder, name))


def _file(folder: Folder, name: str) -> Path:
    return folder.private / f"{name}.json"
