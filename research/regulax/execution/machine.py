"""What this process may use: its platform, its cores and its memory."""

import importlib.metadata
import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path

import jax
import loky
import psutil

from regulax.errors import InputError
from regulax.execution.jobs import Options
from regulax.platforms import tactics

_WORKER_BYTES = 1.5 * 2**30


@dataclass(frozen=True)
class Machine:
    platform: str
    mesh: tuple[int, int]
    workers: list[dict[str, str]]  # the environment of each; with none, this process trains
    packs: bool


def survey(options: Options, runs: int) -> Machine:
    """One worker per core or GPU, unless one process is to drive several devices."""
    # Workers share a GPU with this process, which must not claim its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Without a plugin there is only the CPU, and this process need not start a backend to learn so.
    plugins = [*filter(importlib.util.find_spec, ("jax_plugins", "libtpu"))]
    asks = options.distributed or plugins or importlib.metadata.entry_points(group="jax_plugins")
    platform = jax.default_backend() if asks else "cpu"
    whole = options.distributed or platform == "tpu"
    mesh = options.mesh or (1, 1)
    if whole and not options.mesh:
        count = jax.device_count()
        mesh = (count, 1) if options.strategy in ("auto", "pack") else (1, count)
    packs = options.strategy == "auto" and (tactics(platform).packs or mesh[0] > 1)
    packs |= options.strategy == "pack"
    if whole or options.workers == 0:
        return Machine(platform, mesh, [], packs)
    if mesh != (1, 1):
        if (options.workers or 1) > 1:
            raise InputError("A mesh is driven by one worker: leave out the number of workers.")
        return Machine(platform, mesh, [_on_cpu(options.threads * mesh[0] * mesh[1])], packs)
    if platform == "cpu":
        # Not every cluster binds a job to the cores that it was given.
        cores = min(loky.cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or 10**6))
        fitting = min(cores // options.threads, int(_free_memory() // _WORKER_BYTES))
        count = options.workers or max(1, fitting)
        return Machine(platform, mesh, [_on_cpu(options.threads)] * min(count, runs), packs)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(n) for n in range(jax.local_device_count())]
    count = min(options.workers or len(gpus), runs)
    workers = [{"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} for n in range(count)]
    return Machine(platform, mesh, workers, packs)


def _free_memory() -> int:
    """Bytes that the host has left, within the limits of this process's control groups."""
    limits = [psutil.virtual_memory().available]
    listing, root = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
    for line in listing.read_text().splitlines() if listing.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for level in (group, *group.parents):
            files = (root / level / "memory.max", root / "memory" / level / "memory.limit_in_bytes")
            texts = [file.read_text().strip() for file in files if file.exists()]
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _on_cpu(threads: int) -> dict[str, str]:
    # PJRT_NPROC sizes XLA's thread pools. The last bits of a result depend on it.
    names = ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    # glibc would return a step's memory to the system, and the next would wait for it page by page.
    kept = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
    return kept | dict.fromkeys(names, str(threads))
