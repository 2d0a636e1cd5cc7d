"""What a record says about where it was computed."""

import functools
import importlib.metadata
import os
import platform
import subprocess
from pathlib import Path

import jax

from regulax.store.record import Environment

_PACKAGES = ("regulax", "jax", "jaxlib", "flax", "optax", "numpy")


def environment(precision: str, trained: bool = True) -> Environment:
    device = jax.local_devices()[0] if trained else None
    threads = os.environ.get("PJRT_NPROC") if device and device.platform == "cpu" else None
    return Environment(
        versions=_versions(),
        device=f"{device.device_kind} ({platform.machine()})" if device else "none",
        precision=precision,
        threads=int(threads) if threads else None,
        commit=_commit(),
    )


@functools.cache
def _versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **versions}


@functools.cache
def _commit() -> str | None:
    """Of the checkout that regulax runs from, if it does."""
    root = Path(__file__).resolve().parents[3]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except OSError:
        return None
