"""Real commands, with real workers and signals."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import jax
import psutil
import pytest
import tiny

import regulax as rx
from regulax.cache import cache_folder, sweep

# Defined in the study file, so it reaches workers by value. It holds training while a file exists.
GATE = """
import pathlib, time
class Gate(rx.Regularizer):
    def stopping(self, history):
        if len(history["epoch"]) == 2 and pathlib.Path("hold").exists():
            pathlib.Path("waiting").touch()
            while pathlib.Path("hold").exists():
                time.sleep(0.02)
        return rx.Decision(False, True)
"""
ARMS = "rx.add_one(base=Gate(), dropout=rx.Dropout())"
RUN = ("run", "study.py", "--out", "out", "--keep", "none")


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    tiny.study_file(folder, ARMS, GATE, epochs=5)
    assert tiny.regulax(*RUN, "--workers", 2, cwd=folder).returncode == 0
    return tiny.outcomes(rx.read(folder / "out"))


@contextlib.contextmanager
def held(folder, *options):
    """A command whose one worker is waiting in the second epoch of a run."""
    tiny.study_file(folder, ARMS, GATE, epochs=5)
    (folder / "hold").touch()
    process = psutil.Popen(
        tiny.command(*RUN, "--workers", 1, *options), cwd=folder, stdout=subprocess.DEVNULL
    )
    try:
        until((folder / "waiting").exists)
        yield process
    finally:
        process.kill() if process.poll() is None else None


def finish(folder, undisturbed):
    assert tiny.regulax(*RUN, "--workers", 1, cwd=folder).returncode == 0
    assert tiny.outcomes(rx.read(folder / "out")) == undisturbed
    assert not list(folder.glob("out/.regulax/checkpoints/*"))


def test_a_second_command_is_refused_and_a_killed_worker_is_replaced(undisturbed, tmp_path):
    with held(tmp_path) as process:
        status = tiny.regulax("status", tmp_path / "out").stdout
        packed = jax.default_backend() != "cpu"
        assert f"0 done, {1 + packed} running, 0 failed, {3 - packed} left" in status
        second = tiny.regulax(*RUN, "--workers", 0, cwd=tmp_path)
        assert second.returncode == 2 and "Another regulax command" in second.stderr
        max(process.children(), key=lambda child: child.memory_info().rss).kill()
        (tmp_path / "hold").unlink()
        assert process.wait(120) == 0
    assert tiny.outcomes(rx.read(tmp_path / "out")) == undisturbed


def test_no_worker_outlives_a_killed_command(undisturbed, tmp_path):
    with held(tmp_path, "--checkpoint-seconds", 0) as process:
        children = process.children(recursive=True)
        process.kill()
        until(
            lambda: all(not c.is_running() or c.status() == psutil.STATUS_ZOMBIE for c in children)
        )
    assert list(tmp_path.glob("out/.regulax/checkpoints/*"))
    (tmp_path / "hold").unlink()
    finish(tmp_path, undisturbed)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_signal_saves_the_run(number, undisturbed, tmp_path):
    with held(tmp_path) as process:
        process.send_signal(number)
        time.sleep(1.5)  # for the request to reach the worker
        (tmp_path / "hold").unlink()
        assert process.wait(120) == 130
    assert list(tmp_path.glob("out/.regulax/checkpoints/*"))
    finish(tmp_path, undisturbed)


@pytest.mark.slow
def test_shards_make_one_table(undisturbed, tmp_path):
    tiny.study_file(tmp_path, ARMS, GATE, epochs=5)
    first = tiny.regulax(*RUN, "--workers", 1, "--shard", "1/2", cwd=tmp_path)
    assert "Other shards are not done" in first.stdout and len(tiny.stamps(tmp_path / "out")) == 2
    assert tiny.regulax(*RUN, "--workers", 1, "--shard", "0/2", cwd=tmp_path).returncode == 0
    assert tiny.outcomes(rx.read(tmp_path / "out")) == undisturbed
    assert (tmp_path / "out" / "table.csv").exists()


HELPER = """
import flax.linen as nn
import regulax as rx
LIMIT = 1

class Halt(rx.Regularizer):
    def stopping(self, history):
        return rx.Decision(len(history["epoch"]) >= LIMIT, True)

class Net(nn.Module):
    classes: int = 0

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.classes)(x.reshape(len(x), -1))
"""


def test_a_script_needs_no_guard_and_its_workers_see_its_modules_as_it_does(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    arms = "{'a': rx.Arm(helper.Halt(), model=helper.Net())}"
    script = tiny.study_file(tmp_path, arms, "import helper; helper.LIMIT = 2")
    script.write_text(
        script.read_text() + "for n in (1, 0): rx.run(study, 'out', workers=n, keep='none')"
    )
    assert subprocess.run([sys.executable, script], cwd=tmp_path).returncode == 0
    assert list(rx.read(tmp_path / "out").runs.epochs_trained) == [2, 2]
    assert len(tiny.stamps(tmp_path / "out")) == 2, "a worker must find the same identity"


CACHING = """
import jax
from regulax.devices.compiled import use_cache

use_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # however fast the machine
jax.jit(abs)(1.0)
"""


def test_a_cut_entry_is_swept_from_the_compilation_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path / "real"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    subprocess.run([sys.executable, "-c", CACHING], check=True)
    # Copied from a real cache, so that this fails if JAX changes its layout.
    used = sorted(cache_folder("programs").glob("*-atime"))[0]
    whole = used.with_name(used.name.replace("-atime", "-cache"))
    for path in (used, whole):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    (tmp_path / "cut-cache").write_bytes(whole.read_bytes()[:50])
    sweep(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == [whole.name]
    (tmp_path / whole.name).write_bytes(whole.read_bytes()[:-20] + bytes(20))
    sweep(tmp_path)
    assert not list(tmp_path.glob("*-cache"))


SWALLOWING = {
    "an import": "import swallows",
    "a finalizer": "class A:\n    def __del__(self): signal.raise_signal(2)\nA()",
}


@pytest.mark.slow
@pytest.mark.parametrize("place", SWALLOWING)
def test_ctrl_c_is_not_swallowed(tmp_path, place):
    swallows = "import signal\ntry: signal.raise_signal(2)\nexcept BaseException: pass"
    (tmp_path / "swallows.py").write_text(swallows)
    tiny.study_file(tmp_path, before=f"import signal\n{SWALLOWING[place]}")
    # A shell starts background jobs with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    done = tiny.regulax(*RUN, cwd=tmp_path)
    signal.signal(signal.SIGINT, previous)
    assert done.returncode == 130 and "Traceback" not in done.stderr
