"""Compile every method and model for an NVIDIA H100, on a machine that need not have one.

    make compile-h100        # or, with jax[cuda13] installed: python tests/h100.py [NAME]...

It runs nothing. A line gives CPU seconds without autotuning, and the kernels of one step.
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_gpu_autotune_level=0"}

import jax
import programs
from jax.experimental import topologies

from regulax.devices.mesh import Devices

# What XLA's compiler needs to know of the card.
CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "l2_cache_size": 50 * 2**20,
    "memory_bandwidth": 3_352_320_000_000,
    "device_memory_size": 84_942_979_072,
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
}


def h100():
    jax.devices()  # loads the CUDA plugin
    card = " ".join(f"{name}: {value}" for name, value in CARD.items())
    target = f"gpu_device_info {{ {card} }} dnn_version_info {{ major: 9 minor: 10 }}"
    target += ' platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"'
    topology = topologies.get_topology_desc("h100", "cuda", target_config=target, topology="1x1x1")
    return Devices((1, 1), topology.devices)


def compiled(build, name, form, devices):
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        steps = build(name, Path(folder))
        if form.patches and not steps.program.convolves:
            return "it has no convolutions"
        step, *_ = (need.compile() for need in programs.needs(steps, form, devices, Path(folder)))
    kernels = len(re.findall(r" (fusion|custom-call)\(", step.as_text()))
    return f"{time.process_time() - began:.1f} s, {kernels} kernels"


def main(names):
    cases = [(programs.of_method, name, programs.FORMS[1]) for name in programs.METHODS]
    cases += [(programs.of_model, n, form) for n in programs.MODELS for form in programs.FORMS]
    devices, failed = h100(), 0
    for build, name, form in (case for case in cases if not names or case[1] in names):
        try:
            print(f"{name}, {form}: {compiled(build, name, form, devices)}", flush=True)
        except Exception as error:
            print(f"{name}, {form}: FAILED with {error!r:.400}", flush=True)
            failed += 1
    sys.exit(f"{failed} did not compile." if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
