"""What a command has found out, and keeps in the output folder to save the next one's time."""

import contextlib
import uuid
from typing import Any

import pydantic
import pydantic_core

from regulax.store.folder import Folder


def read(folder: Folder, name: str, kind: Any) -> Any:
    """None if it is missing or damaged."""
    try:
        return pydantic.TypeAdapter(kind).validate_json(
            (folder.private / f"{name}.json").read_bytes()
        )
    except (OSError, ValueError):
        return None


def write(folder: Folder, name: str, value: Any) -> None:
    """It does nothing before a command has claimed the folder, as in a dry run."""
    with contextlib.suppress(FileNotFoundError):
        (draft := folder.private / f".{uuid.uuid4().hex}.tmp").write_bytes(
            pydantic_core.to_json(value)
        )
        draft.replace(folder.private / f"{name}.json")
