"""Meshes on simulated devices, and two hosts on loopback. No count here divides evenly."""

import os
import socket
import subprocess

import numpy as np
import pytest
import tiny

import regulax as rx

STUDY = """
import regulax as rx
study = rx.Study(
    data=rx.Data("digits", per_class=9),
    model=rx.models.CNN(channels=(2,), hidden=5),
    training=rx.Training(rx.SGD(0.05), epochs=2, batch_size=15),
    arms={"all": (rx.Dropout(), rx.BatchNorm(), rx.Flip(), rx.EarlyStopping())},
    seeds=3,
    corruptions=True,
)
"""
RUN = ("run", "study.py", "--out", "out")


def simulating(count):
    return os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}


def numbers(folder):
    results = rx.read(folder / "out")
    records = [results.record("all", seed) for seed in range(3)]
    return [
        [
            *np.ravel(list(r.history.values())),
            r.test.loss,
            r.test.accuracy,
            r.scores["corrupted"].loss,
        ]
        for r in records
    ]


@pytest.fixture(scope="module")
def one_device(tmp_path_factory, optimizing):
    """Also the check that the cheap compiler of the tests computes what the usual one does."""
    folder = tmp_path_factory.mktemp("one")
    (folder / "study.py").write_text(STUDY)
    environment = simulating(1) | optimizing
    done = tiny.regulax(*RUN, "--workers", 0, "--keep", "none", cwd=folder, env=environment)
    assert done.returncode == 0
    return numbers(folder)


@pytest.mark.parametrize(
    ("mesh", "devices"),
    [
        ("2x4", 8),
        *(pytest.param(*p, marks=pytest.mark.slow) for p in [("1x2", 2), ("2x1", 2), ("1x8", 8)]),
    ],
)
def test_ten_steps_on_a_mesh_equal_those_on_one_device(mesh, devices, one_device, tmp_path):
    (tmp_path / "study.py").write_text(STUDY)
    environment = simulating(devices) | {"JAX_LOG_COMPILES": "1"}
    done = tiny.regulax(*RUN, "--mesh", mesh, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr + done.stdout
    # The start, the steps, and outcomes: in training, after it, and on the corrupted copies.
    assert done.stderr.count("Compiling jit(lifted)") == 5
    np.testing.assert_allclose(numbers(tmp_path), one_device, rtol=1e-4)


@pytest.mark.parametrize("mesh", ["1x2", pytest.param("2x1", marks=pytest.mark.slow)])
def test_two_hosts_train_checkpoint_and_write_once(mesh, one_device, tmp_path):
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("Gloo listens on the host name's address, which here is not loopback")
    (tmp_path / "study.py").write_text(STUDY)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = simulating(1) | {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
    command = tiny.command(*RUN, "--distributed", "--mesh", mesh, "--checkpoint-seconds", 0)
    hosts = [
        subprocess.Popen(
            command,
            cwd=tmp_path,
            env=shared | {"JAX_PROCESS_ID": index},
            stdout=subprocess.PIPE,
            text=True,
        )
        for index in "01"
    ]
    try:
        printed = [host.communicate(timeout=240)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0]
    assert ["Verdict" in text for text in printed] == [True, False]
    np.testing.assert_allclose(numbers(tmp_path), one_device, rtol=1e-4)
    assert rx.load(tmp_path / "out").probabilities(np.zeros((1, 8, 8))).shape == (1, 10)
