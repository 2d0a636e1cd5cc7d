"""Several hosts as one machine: the first plans and writes, and all of them train."""

import atexit
import itertools
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import cloudpickle
import jax
import numpy as np
from jax.experimental import multihost_utils

from regulax.errors import InputError
from regulax.execution.signals import Interrupted
from regulax.execution.sources import failure

T = TypeVar("T")

_SILENCE = 60  # seconds, after which a host counts as lost
_LOST = "Another host has failed or was lost, so this one stops too"
_is_out_of_step, _faults = threading.Event(), itertools.count()


def join() -> None:
    """Start `jax.distributed`, from JAX's variables or else from what the cluster tells."""
    # Only the first host writes that cache. One with a hit would skip a compilation that the
    # others wait in.
    jax.config.update("jax_enable_compilation_cache", False)
    if jax.distributed.is_initialized():
        return
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(heartbeat_timeout_seconds=_SILENCE, **joining(os.environ))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"No cluster was found ({error}) Set JAX_COORDINATOR_ADDRESS.") from None


def joining(variables: Mapping[str, str]) -> dict[str, Any]:
    """What JAX would get wrong, or would probe for, if it were not told."""
    options: dict[str, Any] = {}
    address = variables.get("JAX_COORDINATOR_ADDRESS", "")
    numbers = [variables.get(f"JAX_{name}", "") for name in ("NUM_PROCESSES", "PROCESS_ID")]
    if address and all(map(str.isdecimal, numbers)):
        options = dict(zip(("num_processes", "process_id"), map(int, numbers), strict=True))
        options["cluster_detection_method"] = "deactivate"
    elif "SLURM_STEP_TASKS_PER_NODE" in variables:
        if not variables.get("JAX_LOCAL_DEVICE_IDS"):
            options["local_device_ids"] = _slurm_devices(variables)
    elif address:
        raise InputError(
            "JAX_COORDINATOR_ADDRESS needs JAX_NUM_PROCESSES and JAX_PROCESS_ID beside it."
        )
    # JAX listens on every interface, which hosts on one machine have no need of.
    if re.match(r"localhost:|127\.|\[::1]", address):
        options["coordinator_bind_address"] = variables.get("JAX_COORDINATOR_BIND_ADDRESS", address)
    return options


def _slurm_devices(variables: Mapping[str, str]) -> list[int]:
    """This task's share of the GPUs that it sees; an empty list is all. JAX would take only one."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", variables["SLURM_STEP_TASKS_PER_NODE"])
    by_node = [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
    tasks, index = by_node[int(variables["SLURM_NODEID"])], int(variables["SLURM_LOCALID"])
    listed = variables.get("CUDA_VISIBLE_DEVICES") or variables.get("ROCR_VISIBLE_DEVICES")
    on_node = int(variables.get("SLURM_GPUS_ON_NODE") or 0)
    visible = len(listed.split(",")) if listed else on_node
    is_bound = visible < on_node or (listed and "SLURM_GPUS_PER_TASK" in variables)
    if tasks == 1 or is_bound or visible < tasks:
        return []
    return [*range(index * visible // tasks, (index + 1) * visible // tasks)]


def is_leader() -> bool:
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def agreed(value: T) -> T:
    """The leader's value on every host. Hosts that decided for themselves could deadlock."""
    if not jax.distributed.is_initialized():
        return value
    payload = np.frombuffer(cloudpickle.dumps(value), np.uint8)
    with in_step():
        size = int(multihost_utils.broadcast_one_to_all(np.int32(len(payload))))
        shared = np.asarray(
            multihost_utils.broadcast_one_to_all(np.resize(payload, size)), np.uint8
        )
    return cloudpickle.loads(shared.tobytes())


@contextmanager
def leading() -> Iterator[None]:
    """However the leader's command ends, the other hosts are told so."""
    try:
        yield
    except BaseException as error:
        is_interrupted = isinstance(error, KeyboardInterrupt)
        told = Interrupted() if is_interrupted else InputError(f"The first host stopped: {error}")
        if not _is_out_of_step.is_set():
            with suppress(OSError):
                agreed(told)
        raise
    agreed(None)


def next_call() -> Any:
    """The leader's next call, or None once it has ended well."""
    if isinstance(told := agreed(None), BaseException):
        raise told
    return told


@contextmanager
def in_step() -> Iterator[None]:
    """Around what all hosts do together. One that leaves it early can only end its process."""
    try:
        yield
    except BaseException as error:
        if not jax.distributed.is_initialized() or isinstance(error, Interrupted):
            raise
        _is_out_of_step.set()
        atexit.register(_leave)  # before JAX's own farewell, which would wait for the others
        if _is_cut_off(error):
            raise OSError(_LOST) from error
        raise


def check_all_met(error: Exception) -> None:
    """A fault is the run's own only if every host has met it. A lost host must not fail a run."""
    if not jax.distributed.is_initialized():
        return
    if _is_cut_off(error):
        raise OSError(_LOST) from error
    try:
        # JAX's public barrier is a collective, which a host that is still training would join.
        client: Any = jax._src.distributed.global_state.client
        client.wait_at_barrier(f"regulax-fault-{next(_faults)}", 1000 * _SILENCE)
    except jax.errors.JaxRuntimeError:
        cause = failure(error)["error"]
        raise OSError(f"Another host was lost, or only this one met {cause}") from error


def _is_cut_off(error: BaseException) -> bool:
    return isinstance(error, jax.errors.JaxRuntimeError | ValueError) and "Gloo" in str(error)


def _leave() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(2)


def anywhere(*flags: bool) -> list[bool]:
    """Whether each flag is set on any host."""
    if not jax.distributed.is_initialized():
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(0).tolist()
