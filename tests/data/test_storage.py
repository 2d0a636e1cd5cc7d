import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from regulax.cli.commands import cache
from regulax.data import Data, entries, images, load, read_rows
from regulax.errors import InputError


@pytest.fixture
def decodings(monkeypatch):
    """The files that were opened, to be measured or decoded."""
    files = []
    for name in ("decode", "upright_size"):
        real = getattr(images, name)
        monkeypatch.setattr(images, name, lambda f, *a, real=real: files.append(f) or real(f, *a))
    return files


def test_a_second_load_opens_no_image_and_none_writes_to_the_data(folder, decodings):
    root = folder("a", "b")
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    with ThreadPoolExecutor(3) as pool:
        first, *_ = pool.map(load, [Data(root)] * 3)
    second = load(Data(root, validation=0.5, label_noise=0.1))
    assert len(decodings) == 20
    assert not second.inputs.flags.writeable
    np.testing.assert_array_equal(np.load(second.inputs.filename), first.inputs)
    assert {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]} == before


def test_every_change_to_the_files_is_noticed(folder, pictures, save):
    root = folder("a", "b")
    file = save(root / "a/x.bmp", pictures(1)[0])

    def overwrite_with_the_same_size_and_date():
        status = file.stat()
        save(file, pictures(1)[0])
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    fingerprints = {load(Data(root)).fingerprint}
    for change in (
        lambda: (root / "a/0.png").unlink(),
        lambda: (root / "a/1.png").rename(root / "b/moved.png"),
        lambda: save(root / "b/new.png", pictures(1)[0]),
        overwrite_with_the_same_size_and_date,
    ):
        change()
        fingerprints.add(load(Data(root)).fingerprint)
    assert len(fingerprints) == 5


def test_a_change_to_the_code_decodes_again(folder, decodings, monkeypatch):
    data = Data(folder("a", "b"), image_size=6)
    load(data)
    monkeypatch.setattr(entries, "_code_version", lambda: "other")
    load(data)
    assert len(decodings) == 20


@pytest.mark.parametrize("cached", [0, 2**30])
def test_rows_are_read_in_the_order_asked_for(pictures, monkeypatch, cached):
    monkeypatch.setattr("regulax.data.dataset._LIKELY_CACHED", cached)
    inputs, rows = load(Data.from_arrays(pictures(6), [0, 1] * 3)).inputs, np.array([5, 0, 3, 0])
    np.testing.assert_array_equal(read_rows(inputs, rows), inputs[rows], strict=True)


def test_a_kill_while_writing_does_no_harm(folder, tmp_path, monkeypatch):
    root = folder("a", "b")
    expected = load(Data(root))
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path / "cache"))
    code = (
        "import os, sys; from regulax.data import Data, load, loading;"
        "loading.write_description = lambda *_: os._exit(9); load(Data(sys.argv[1]))"
    )
    assert subprocess.run([sys.executable, "-c", code, root], check=False).returncode == 9
    np.testing.assert_array_equal(load(Data(root)).inputs, expected.inputs)
    assert len(list(tmp_path.rglob("inputs.npy"))) == 1


def flip_a_bit(file):
    """In place, and with the old date, as a failing disk would."""
    status, content = file.stat(), bytearray(file.read_bytes())
    content[-9] ^= 64
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b""), flip_a_bit])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    data = Data(folder("a", "b"))
    expected, file = np.array(load(data).inputs), Path(load(data).inputs.filename)
    damage(file)
    np.testing.assert_array_equal(load(data).inputs, expected)


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path / "file"))
    with pytest.raises(InputError, match="Set REGULAX_CACHE"):
        load(Data("moons"))


def test_the_cache_frees_the_oldest_but_nothing_in_use(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path))
    monkeypatch.setenv("REGULAX_CACHE_GB", "0.0035")

    def megabyte(name):
        x = np.random.default_rng(ord(name)).random((250, 1000))
        return load(Data.from_arrays(x, np.arange(250) % 2, name=name))

    def titles():
        return sorted(entry.title for entry in entries.entries() if entry.title)

    held = megabyte("a")
    for name in "bcbd":
        megabyte(name)
    assert titles() == ["a", "b", "d"]
    cache(prune=True)
    assert titles() == ["a"]
    assert "in use" in capsys.readouterr().out
    assert Path(held.inputs.filename).exists()
    del held
    cache(prune=True)
    assert not entries.entries()


def test_another_process_holds_its_entry_until_it_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path))
    code = (
        "from regulax.data import Data, load;"
        "held = load(Data.from_arrays(range(9), [0, 1, 2] * 3)); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        entries.prune()
        assert [entry.title for entry in entries.entries()] == ["arrays"]
        process.kill()
    entries.prune()
    assert not entries.entries()
