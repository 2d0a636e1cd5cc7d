import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from regulax.data import Data, images, load
from regulax.errors import InputError


@pytest.fixture
def decodings(monkeypatch):
    """The files that were opened, to be measured or decoded."""
    files = []
    for name in ("decode", "upright_size"):
        real = getattr(images, name)
        monkeypatch.setattr(images, name, lambda f, real=real: files.append(f) or real(f))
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


def test_a_kill_while_writing_does_no_harm(folder, tmp_path, monkeypatch):
    root = folder("a", "b")
    expected = load(Data(root))
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path / "cache"))
    code = (
        "import os, sys; from regulax.data import Data, load, storage;"
        "storage.write_description = lambda *_: os._exit(9); load(Data(sys.argv[1]))"
    )
    assert subprocess.run([sys.executable, "-c", code, root], check=False).returncode == 9
    np.testing.assert_array_equal(load(Data(root)).inputs, expected.inputs)
    assert len(list(tmp_path.rglob("inputs.npy"))) == 1


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"")])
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
