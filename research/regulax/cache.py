"""Where decoded data and compiled programs are kept between commands."""

import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """A folder under `$REGULAX_CACHE` or the user's cache. Deleting it only costs time."""
    root = os.environ.get("REGULAX_CACHE") or platformdirs.user_cache_dir("regulax")
    folder = Path(root).expanduser().resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
