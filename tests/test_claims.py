import collections
import errno
import fcntl
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny

import regulax as rx
from regulax import claims, places
from regulax.claims import Claims
from regulax.data import entries
from regulax.store import checkpoints
from regulax.store.folder import Folder

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(claims, "RENEWAL", 0.2)
    monkeypatch.setattr(claims, "EXPIRY", 3)


def leave(folder, name):
    """As a process on a machine that was lost."""
    places.touch(folder / f"{name}@elsewhere-1-0")


def test_owners_that_race_never_hold_a_name_together(bucket, tmp_path):
    for folder in (tmp_path, bucket):
        inside, seen = [], collections.Counter()

        def compete(_, folder=folder, inside=inside, seen=seen):
            with Claims(folder) as own:
                assert own.wait_for("folder", lambda: None)
                inside.append(own)
                time.sleep(0.01)
                seen[len(inside)] += 1
                inside.remove(own)

        with ThreadPoolExecutor(6) as threads:
            list(threads.map(compete, range(12)))
        assert seen == {1: 12} and not places.times(folder)


def test_a_claim_lasts_while_it_is_renewed_and_then_expires(tmp_path, brief, monkeypatch):
    monkeypatch.setattr(claims, "_is_here", lambda owner: False)
    with Claims(tmp_path) as living, Claims(tmp_path) as other:
        living.take(["kept"])
        leave(tmp_path, "left")
        assert other.take(["kept", "left", "free"]) == {"free"}
        assert not other.wait_for("kept", lambda: None, only_if_dead=True)
        assert other.wait_for("left", lambda: None, only_if_dead=True)
        assert other.taken() == {"kept"}


@pytest.mark.parametrize("hours", [-5, 5])
def test_a_wrong_clock_neither_ends_a_claim_nor_prolongs_it(hours, tmp_path, monkeypatch):
    for name in ("new", "old"):
        (file := tmp_path / f"{name}@{name}-1-0").touch()
    os.utime(file, (time.time() - 100,) * 2)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600 * hours)
    with Claims(tmp_path) as own:
        assert own.take(["new", "old"]) == {"old"}


def test_on_one_machine_a_kill_frees_a_claim_at_once_and_a_suspension_never(tmp_path, monkeypatch):
    code = "import sys, pathlib, regulax.claims as c; c.Claims(pathlib.Path('.')).take(['run'])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", f"{code}; input('.')"], cwd=tmp_path, **pipes
    ) as it:
        it.stdout.read(1)
        assert Claims(tmp_path).taken() == {"run"}
        it.send_signal(signal.SIGSTOP)
        os.waitpid(it.pid, os.WUNTRACED)
        with monkeypatch.context() as later:
            later.setattr(claims, "EXPIRY", 0)
            assert Claims(tmp_path).taken() == {"run"}
        it.kill()
    assert Claims(tmp_path).taken() == set()


@pytest.mark.parametrize("shard", [None, (0, 1)])
def test_without_locks_a_study_takes_over_from_a_lost_machine(shard, tmp_path, brief, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", no_locks)
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path / "cache"))
    folder = Folder(tmp_path / "out")
    table = tiny.outcomes(tiny.run(tiny.study(), folder.path))
    lost = next(folder.records()).id
    folder.record_file(lost).unlink()
    for entry in entries.entries():
        (entry.folder / "complete").unlink()
        leave(entry.folder.parent / "claims", entry.folder.name)
    for name in ("folder", lost):
        leave(folder.claims, name)
    assert tiny.outcomes(tiny.run(tiny.study(), folder.path, shard=shard)) == table
    assert not list(folder.claims.iterdir())


def test_a_shard_waits_for_a_run_of_its_share_that_a_lost_machine_had(tmp_path, brief):
    folder = Folder(tmp_path)
    tiny.run(tiny.study(), tmp_path)
    folder.record_file(lost := next(folder.records()).id).unlink()
    leave(folder.claims, lost)
    assert tiny.run(tiny.study(), tmp_path, shard=(0, 1)).finished


def test_a_cache_entry_whose_maker_lost_its_turn_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path))
    attempts = []

    def fill(folder):
        np.save(folder / "x.npy", len(attempts))
        if not attempts:  # as another owner does, who finds the claim expired
            next((folder.parent / "claims").glob(f"{folder.name}@*")).unlink()
        attempts.append(folder)

    assert np.load(entries.lease("key", "", fill).folder / "x.npy") == 1


def test_a_command_that_is_alive_elsewhere_keeps_its_folder(tmp_path, brief, monkeypatch):
    monkeypatch.setattr(claims, "_is_here", lambda owner: False)
    with Folder(tmp_path).claimed(), pytest.raises(rx.InputError, match="Another regulax command"):
        tiny.run(tiny.study(), tmp_path)


def test_a_process_that_has_a_dead_owners_number_is_not_that_owner(tmp_path):
    places.touch(tmp_path / f"folder@{claims._machine()}-{os.getpid()}-1-0")
    assert Claims(tmp_path).taken() == set()


def test_weights_are_trained_again_once_a_lost_machines_claim_expires(tmp_path, brief):
    tiny.run(tiny.study(), tmp_path, keep="best")
    [weights] = tmp_path.glob("weights/*")
    places.remove(weights)
    leave(Folder(tmp_path).claims, weights.name)
    tiny.run(tiny.study(), tmp_path, keep="best")
    assert rx.load(tmp_path)


def test_a_run_that_was_taken_over_keeps_the_first_record_and_later_checkpoints(
    tmp_path, monkeypatch
):
    tiny.run(study := tiny.study(seeds=1), tmp_path / "other")
    [record], folder = Folder(tmp_path / "other").records(), Folder(tmp_path / "out")
    ahead, save, seen = folder.checkpoint(record.id, 9000) / "about.json", checkpoints.save, []

    def overtaken(*arguments):
        seen.append(ahead.exists())
        places.touch(ahead)
        folder.write_record(record.but(seconds=-1.0))
        save(*arguments)

    monkeypatch.setattr(checkpoints, "save", overtaken)
    tiny.run(study, folder.path, checkpoint_seconds=0)
    assert seen == [False, True, True] and folder.read_record(record.id).seconds == -1


def test_a_fast_clock_frees_no_entry_that_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path))
    held, now = entries.lease("key", "title", lambda _: None), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 1000)
    assert entries.prune() == 0 and held.folder.exists()
