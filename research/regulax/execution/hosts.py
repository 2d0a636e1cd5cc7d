"""Several hosts as one machine: the first plans and writes, and all of them train."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import cloudpickle
import jax
import numpy as np
from jax.experimental import multihost_utils

from regulax.errors import InputError

T = TypeVar("T")


def join() -> None:
    """Start `jax.distributed`, from JAX's variables or else from what the cluster tells."""
    if jax.distributed.is_initialized():
        return
    options: dict[str, Any] = {}
    if address := os.environ.get("JAX_COORDINATOR_ADDRESS"):
        try:
            count, index = (int(os.environ[f"JAX_{n}"]) for n in ("NUM_PROCESSES", "PROCESS_ID"))
        except (KeyError, ValueError):
            raise InputError(
                "JAX_COORDINATOR_ADDRESS needs JAX_NUM_PROCESSES and JAX_PROCESS_ID beside it."
            ) from None
        # Left to itself, JAX would probe for a cloud and listen on every interface.
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
        options |= {"coordinator_address": address, "num_processes": count, "process_id": index}
    try:
        jax.distributed.initialize(**options)
    except ValueError as error:
        raise InputError(f"No cluster was found ({error}) Set JAX_COORDINATOR_ADDRESS.") from None


def is_leader() -> bool:
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def agreed(value: T) -> T:
    """The leader's value on every host. Hosts that decided for themselves could deadlock."""
    if not jax.distributed.is_initialized():
        return value
    payload = np.frombuffer(cloudpickle.dumps(value), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(payload))))
    shared = multihost_utils.broadcast_one_to_all(np.resize(payload, size))
    return cloudpickle.loads(np.asarray(shared, np.uint8).tobytes())


@contextmanager
def leading() -> Iterator[None]:
    """However the leader's command ends, the other hosts are told so."""
    try:
        yield
    finally:
        agreed(None)


def anywhere(*flags: bool) -> list[bool]:
    """Whether each flag is set on any host."""
    if not jax.distributed.is_initialized():
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(0).tolist()
