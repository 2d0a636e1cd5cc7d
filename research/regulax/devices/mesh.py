"""Where arrays live: the (runs, data) mesh, and the examples that are fed to it."""

import math
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from regulax.data import read_rows
from regulax.errors import InputError


class Devices:
    """Runs are spread over the first axis, and each run's batch over the second."""

    def __init__(self, shape: tuple[int, int]) -> None:
        devices, wanted = jax.devices(), math.prod(shape)
        if wanted > len(devices) or (jax.process_count() > 1 and wanted < len(devices)):
            raise InputError(
                f"A {shape[0]}x{shape[1]} mesh does not fit the {len(devices)} devices here."
            )
        self.shape, self.several = shape, wanted > 1
        if self.several and jax.__version_info__ < (0, 12):
            # Before 0.12, Shardy cannot partition the multiplication that Philox is made of.
            jax.config.update("jax_use_shardy_partitioner", False)
        self.mesh = Mesh(np.reshape(devices[:wanted], shape), ("runs", "data"))
        self.by_run = NamedSharding(self.mesh, PartitionSpec("runs")) if self.several else None

    def everywhere(self, array: np.ndarray) -> jax.Array:
        return self._put(array, PartitionSpec())

    def per_run(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: self._put(array, PartitionSpec("runs")), tree)

    def split_batch(self, array: jax.Array) -> jax.Array:
        """Spread a batch, inside `jit`. It need not divide evenly: XLA pads, and masks sums."""
        if self.shape[1] == 1:
            return array
        sharding = NamedSharding(self.mesh, PartitionSpec("data"))
        return jax.lax.with_sharding_constraint(array, sharding)

    def fetch(self, tree: Any) -> Any:
        if jax.process_count() > 1:
            return multihost_utils.process_allgather(tree, tiled=True)
        return jax.device_get(tree)

    def _put(self, array: np.ndarray, spec: PartitionSpec) -> jax.Array:
        if not self.several:
            return jax.device_put(array)
        # Every host has the whole array, and hands its own devices their parts.
        sharding = NamedSharding(self.mesh, spec)
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


class Feed:
    """Turns rows of a data set into an array on the devices, and rows of that array.

    That array is all the data or, if it `streams`, just those rows, read from disk.
    """

    def __init__(self, file: Path, devices: Devices, stream: bool | None) -> None:
        self.file, self._stored, self._put = file, np.load(file, mmap_mode="r"), devices.everywhere
        self.streams = file.stat().st_size > device_memory() / 4 if stream is None else stream
        self._resident = None if self.streams else self._put(np.load(file, mmap_mode="r"))

    def __call__(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        if self._resident is not None:
            return self._resident, rows
        examples = read_rows(self._stored, rows.ravel())
        return self._put(examples), np.arange(rows.size, dtype=np.int32).reshape(rows.shape)


def device_memory() -> int:
    """Bytes that one device can hold. CPU workers share the host, so each assumes a few GiB."""
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] if stats and "bytes_limit" in stats else 2 * 2**30
