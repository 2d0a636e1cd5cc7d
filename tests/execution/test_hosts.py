"""Hosts on loopback that find each other, lose each other, or share only a bucket."""

import contextlib
import io
import os
import re
import shlex
import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest
import servers
import tiny
import yaml

import regulax as rx
from regulax import places
from regulax.execution.hosts import joining
from regulax.store.checkpoints import saved_steps
from regulax.store.folder import Folder

RUN = "run", "study.py", "--distributed", "--out", "out"
STUDY = """import regulax as rx
study = rx.Study(data=rx.Data("blobs"), model=rx.models.MLP(hidden=(8,)), seeds=3, trials=2,
    training=rx.Training(rx.Adam(0.01), epochs=3), arms=rx.add_one(l2=rx.L2.tuned()))
"""


@pytest.fixture
def start(tmp_path):
    """Starts a command on a made-up machine, with a cache and a log of its own."""
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("Gloo listens on the host name's address, which here is not loopback")
    address, started = f"127.0.0.1:{servers.free_port()}", []

    def host(index, command=RUN, cwd=tmp_path, **more):
        variables = {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
        variables |= {"JAX_PROCESS_ID": str(index), "JAX_PLATFORMS": "cpu"}
        variables |= {"REGULAX_CACHE": str(tmp_path / f"cache-{index}")}
        with (tmp_path / f"log-{index}").open("w") as log:
            options = {"cwd": cwd, "env": os.environ | variables | more, "stderr": log}
            started.append(subprocess.Popen(tiny.command(*command), **options))
        return started[-1]

    yield host
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def under_way(start, tmp_path):
    (tmp_path / "method.py").write_text(tiny.SLOW)
    tiny.study_file(tmp_path, "{'slow': Slow()}", "from method import Slow", epochs=40)
    (tmp_path / "hold").touch()
    hosts = [start(index, (*RUN, "--checkpoint-seconds", 0)) for index in range(2)]
    tiny.until(lambda: (tmp_path / "waiting").exists() and saved_steps(Folder(tmp_path / "out")))
    return hosts


@pytest.fixture
def lab(bucket_servers, tmp_path):
    """The bucket of the recipes, and a folder with the study for each machine."""

    def prepared(scheme):
        bucket, (x, y) = bucket_servers(scheme).bucket, tiny.blobs()
        np.savez(arrays := io.BytesIO(), x=x, y=y)
        places.write(bucket / "data/blobs.npz", arrays.getvalue())
        places.remove(bucket / "study")
        for index in range(3):
            places.write(tmp_path / f"machine-{index}/study.py", STUDY.encode())
        return bucket / "study"

    return prepared


def test_only_hosts_on_one_machine_are_kept_to_their_address():
    def bound(address, **more):
        given = {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
        return joining(given | {"JAX_PROCESS_ID": "0"} | more).get("coordinator_bind_address")

    assert bound("127.0.0.1:9") == "127.0.0.1:9"
    assert bound("first-host:9") is None, "JAX then reads the variable, or takes every interface"
    with pytest.raises(rx.InputError, match="JAX_NUM_PROCESSES"):
        bound("first-host:9", JAX_PROCESS_ID="")


@pytest.mark.slow
def test_the_coordinator_listens_where_it_is_told(start, tmp_path):
    tiny.study_file(tmp_path)
    port = servers.free_port()
    first = psutil.Process(start(0, JAX_COORDINATOR_BIND_ADDRESS=f"127.0.0.1:{port}").pid)

    def listening():
        return [own.laddr for own in first.net_connections() if own.status == "LISTEN"]

    tiny.until(listening)
    assert {(own.ip.removeprefix("::ffff:"), own.port) for own in listening()} == {
        ("127.0.0.1", port)
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("index", "fate"), [(0, "killed"), (1, "killed"), (1, "frozen"), (0, "fails"), (1, "fails")]
)
def test_a_lost_host_ends_the_other_and_fails_no_run(index, fate, under_way, start, tmp_path):
    if fate == "fails":
        (tmp_path / f"fail-{index}").touch()
    else:
        under_way[index].send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
    assert under_way[1 - index].wait(150) != 0
    said = (tmp_path / f"log-{1 - index}").read_text()
    assert re.search("Another host has failed|another task died", said), said
    assert "Traceback" not in said and not list(Folder(tmp_path / "out").records())
    if fate == "fails":
        under_way[index].wait(150)
        assert "on this host alone" in (tmp_path / f"log-{index}").read_text()
    if (index, fate) == (1, "killed"):
        (tmp_path / "hold").unlink()
        assert [host.wait(200) for host in [start(0), start(1)]] == [0, 0]
        assert rx.read(tmp_path / "out").finished


@pytest.mark.slow
def test_a_run_that_raises_on_every_host_is_recorded(under_way, tmp_path):
    with contextlib.ExitStack() as frozen:
        for index, host in enumerate(under_way):
            host.send_signal(signal.SIGSTOP)
            frozen.callback(host.send_signal, signal.SIGCONT)
            (tmp_path / f"fail-{index}").touch()
    assert [host.wait(200) for host in under_way] == [1, 1]
    assert rx.read(tmp_path / "out").failures == 2


@pytest.mark.slow
def test_the_recipe_for_a_pod_with_no_folder_in_common(lab, start, tmp_path):
    out, recipe = lab("gs"), tiny.recipe("A TPU pod with a bucket", "sh")
    data, command = re.search(r'"REGULAX_DATA=(\S+) env/bin/regulax (.*)"', recipe).groups()
    # Not even a user's own cache of programs is used: only the first host would write to it.
    more = {"REGULAX_DATA": data, "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "programs")}
    more["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    hosts = [start(n, shlex.split(command), tmp_path / f"machine-{n}", **more) for n in range(2)]
    assert [host.wait(300) for host in hosts] == [0, 0]
    assert tiny.regulax(*recipe.splitlines()[-1].split()[1:]).returncode == 0
    assert rx.load(out).probabilities(tiny.blobs()[0]).shape == (90, 3)
    assert not [*tmp_path.glob("programs/*"), *tmp_path.glob("cache-*/programs/*-cache")]


@pytest.mark.slow
def test_the_recipe_for_kubernetes_with_an_eviction(lab, start, tmp_path):
    out, job = lab("s3"), yaml.safe_load(tiny.recipe("Kubernetes", "yaml"))["spec"]
    [container] = job["template"]["spec"]["containers"]
    variables = {own["name"]: own["value"] for own in container["env"]}

    def pod(index):
        words = [own.replace("$(JOB_COMPLETION_INDEX)", str(index)) for own in container["command"]]
        return start(index, words[1:], tmp_path / f"machine-{index}", **variables)

    pods = [*map(pod, range(job["completions"]))]
    tiny.until(lambda: out.glob("records/*"))
    pods[1].terminate()
    assert pods[1].wait(100) == 130
    assert [own.wait(300) for own in (pods[0], pod(1), pods[2])] == [0, 0, 0]
    assert rx.read(out).finished and (out / "report.html").exists()
    assert not places.times(out / ".regulax/claims")


@pytest.mark.slow
def test_all_hosts_hear_why_the_first_refuses(start, tmp_path):
    tiny.study_file(tmp_path)
    places.write(tmp_path / "out/table.csv", b"mine")
    assert [host.wait(50) for host in [start(0), start(1)]] == [2, 2]
    assert all("did not write" in log.read_text() for log in tmp_path.glob("log-*"))


@pytest.mark.slow
def test_a_save_that_fails_is_not_passed_off_as_an_interruption(start, tmp_path):
    (tmp_path / "method.py").write_text(tiny.SLOW)
    tiny.study_file(tmp_path, "{'slow': Slow()}", "from method import Slow", epochs=40)
    for name in ("hold", "out/.regulax/checkpoints"):
        places.touch(tmp_path / name)
    command = start(0, ("run", "study.py", "--out", "out", "--workers", 1))
    tiny.until((tmp_path / "waiting").exists)
    command.terminate()
    assert command.wait(50) == 2 and "checkpoints" in (tmp_path / "log-0").read_text()
