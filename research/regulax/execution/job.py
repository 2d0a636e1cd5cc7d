"""What the planner hands to a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regulax.models.sites import Site
from regulax.training.run import Run


@dataclass(frozen=True)
class Source:
    """A data set as workers find it."""

    fingerprint: str
    file: Path
    about: dict[str, Any]  # class names and preprocessing, stored beside weights


@dataclass(frozen=True)
class Findings:
    """What tracing a blueprint showed. With an error, its runs fail without training."""

    digests: dict[str, str]
    run_bytes: int = 0  # a rough need for device memory
    device_bytes: int = 0
    sites: tuple[Site, ...] = ()
    error: str | None = None
    traceback: str | None = None


@dataclass(frozen=True)
class Job:
    id: str
    label: str  # for messages: the arm
    run: Run
    source: Source
    identity: dict[str, str]
    findings: Findings
    settings: dict[str, Any]
    # Weights are saved unless one of the rivals has saved better ones. None: they never are.
    rivals: tuple[str, ...] | None = None
