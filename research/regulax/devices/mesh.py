"""Where arrays live: the (runs, data) mesh, and the examples that are fed to it."""

import functools
import math
from collections.abc import Sequence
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

    def __init__(self, shape: tuple[int, int], devices: Sequence[Any] = ()) -> None:
        """Given `devices` need not be this machine's: they can be compiled for."""
        self._elsewhere = bool(devices)
        devices, wanted = devices or jax.devices(), math.prod(shape)
        if wanted > len(devices) or (jax.process_count() > 1 and wanted < len(devices)):
            raise InputError(
                f"A {shape[0]}x{shape[1]} mesh does not fit the {len(devices)} devices here."
            )
        self.shape, self.several, self.platform = shape, wanted > 1, devices[0].platform
        if self.several and jax.__version_info__ < (0, 12):
            # Before 0.12, Shardy cannot partition the multiplication that Philox is made of.
            jax.config.update("jax_use_shardy_partitioner", False)
        self.mesh = Mesh(np.reshape(devices[:wanted], shape), ("runs", "data"))
        self.by_run = NamedSharding(self.mesh, PartitionSpec("runs")) if self.several else None

    def shaped(self, tree: Any, runs: int | None = None) -> Any:
        """Stand-ins for arrays that are `everywhere` or, with a number of runs, `per_run`."""
        spec, lead = (PartitionSpec("runs"), (runs,)) if runs else (PartitionSpec(), ())
        sharding = NamedSharding(self.mesh, spec) if self.several or self._elsewhere else None
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((*lead, *leaf.shape), leaf.dtype, sharding=sharding),
            tree,
        )

    def everywhere(self, array: np.ndarray) -> jax.Array:
        return self._put(array, PartitionSpec())

    def per_run(self, tree: Any) -> Any:
        if not self.several:
            return jax.device_put(tree)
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
        # On a CPU there is nothing to copy, and asking for that takes longer than a view.
        return jax.tree.map(np.asarray, tree) if self.platform == "cpu" else jax.device_get(tree)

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
        self.example_bytes = self._stored[0].nbytes

    def pool(self, rows: int) -> jax.ShapeDtypeStruct:
        """The shape of the array for that many rows."""
        count, *shape = self._stored.shape
        dtype = jax.dtypes.canonicalize_dtype(self._stored.dtype)
        return jax.ShapeDtypeStruct((rows if self.streams else count, *shape), dtype)

    @functools.cached_property
    def _resident(self) -> jax.Array:
        return self._put(np.load(self.file, mmap_mode="r"))

    def __call__(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        if not self.streams:
            return self._resident, rows
        # Each is read once and in the file's order, however many runs want it.
        wanted, places = np.unique(rows, return_inverse=True)
        examples = np.zeros((rows.size, *self._stored.shape[1:]), self._stored.dtype)
        examples[: len(wanted)] = read_rows(self._stored, wanted)
        return self._put(examples), places.astype(np.int32).reshape(rows.shape)


def device_memory() -> int:
    """Bytes that one device can hold. CPU workers share the host, so each assumes a few GiB."""
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] if stats and "bytes_limit" in stats else 2 * 2**30
