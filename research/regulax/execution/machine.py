"""What this process may use: its platform, its cores and its memory."""

import importlib.metadata
import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import loky
import psutil

from regulax.errors import InputError
from regulax.execution import signals
from regulax.execution.jobs import Options
from regulax.platforms import tactics

_WORKER_BYTES = 1.5 * 2**30
_NVIDIA, _AMD = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
_JAX_SETTINGS = ("platforms", "num_cpu_devices", "default_matmul_precision", "debug_nans")


@dataclass(frozen=True)
class Machine:
    platform: str
    mesh: tuple[int, int]
    workers: list[dict[str, str]]  # the environment of each; with none, this process trains
    packs: bool


def survey(options: Options, runs: int) -> Machine:
    """One worker per core or GPU, unless one process is to drive several devices."""
    # Several workers may share a GPU, and a study file may have opened it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    platform, devices, variable = _hardware(options)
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
    # AMD's runtime reads CUDA's variable where its own is not set.
    visible = os.environ.get(variable) or os.environ.get(_NVIDIA)
    gpus = visible.split(",")[:devices] if visible else [*map(str, range(devices))]
    count = min(options.workers or len(gpus), runs)
    workers = [dict.fromkeys({variable, _NVIDIA}, gpus[n % len(gpus)]) for n in range(count)]
    return Machine(platform, mesh, workers, packs)


def jax_settings() -> dict[str, Any]:
    """Those that workers inherit."""
    return {f"jax_{name}": getattr(jax.config, f"jax_{name}") for name in _JAX_SETTINGS}


def _hardware(options: Options) -> tuple[str, int, str]:
    """The platform, its number of devices, and the variable that gives a process one of them."""
    # Without a plugin there is only the CPU, and no backend need be started to learn so.
    plugins = [*filter(importlib.util.find_spec, ("jax_plugins", "libtpu"))]
    if not (plugins or importlib.metadata.entry_points(group="jax_plugins")):
        return "cpu", 1, ""
    if options.distributed or options.workers == 0 or "libtpu" in plugins:  # this process trains
        return _opened(jax_settings())
    # A process that has looked at the GPUs holds memory on each, for as long as it lives.
    with loky.ProcessPoolExecutor(1) as apart:
        with signals.hidden_from_children():
            found = apart.submit(_opened, jax_settings())
        return found.result()


def _opened(settings: dict[str, Any]) -> tuple[str, int, str]:
    for name, value in settings.items():
        if getattr(jax.config, name) != value:
            jax.config.update(name, value)
    devices = jax.local_devices()
    is_amd = "rocm" in devices[0].client.platform_version.lower()
    return devices[0].platform, len(devices), _AMD if is_amd else _NVIDIA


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
