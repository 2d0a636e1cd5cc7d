"""Data past the size of memory: parts, resuming, the room on the disk, and arrays on it."""

import collections
import errno
import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from regulax import checksums
from regulax.data import Data, entries, images, load, parts, scratch, shifted, standardization
from regulax.errors import InputError


@pytest.fixture(autouse=True)
def small_parts_on_threads(monkeypatch):
    monkeypatch.setattr("regulax.data.threads._cores", lambda: 2)
    monkeypatch.setattr("regulax.data.threads.LARGE", 1000)
    monkeypatch.setattr(parts, "_PART_IMAGES", 4)


@pytest.fixture
def decoded(monkeypatch):
    files, real = [], images.decode
    monkeypatch.setattr(images, "decode", lambda file, *a: files.append(file) or real(file, *a))
    return files


@pytest.fixture
def data(folder, save, pictures):
    """Five parts, with grey, colour and 12-bit images among them."""
    folder("a", each=9, shape=(16, 16))
    root = folder("b", each=10, shape=(20, 18, 3))
    save(root / "b/deep.png", pictures(1, (16, 16))[0].astype(np.uint16) * 16)
    return Data(root, image_size=8)


@pytest.fixture
def expected(data, tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("REGULAX_CACHE", str(tmp_path / "elsewhere"))
        elsewhere.setattr(parts, "_PART_IMAGES", 100)
        return load(data)


def assert_same(found, expected):
    assert (found.fingerprint, found.findings) == (expected.fingerprint, expected.findings)
    for name in ("inputs", "labels", "places", "moments"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


def interrupt(data, monkeypatch, writes):
    """Stops a load after it has written that many files, and gives the folder that they lie in."""
    real, done = parts._write, []

    def write(file, content):
        if len(done) == writes:
            raise KeyboardInterrupt
        done.append(real(file, content))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(parts, "_write", write)
        load(data)
    return entries.entries()[0].folder


# Decoding writes two files for each part, and moving one.
@pytest.mark.parametrize(("writes", "left"), [(1, 20), (2, 16), (7, 8), (10, 0), (12, 0), (14, 0)])
def test_a_load_goes_on_where_it_was(data, expected, decoded, monkeypatch, writes, left):
    entry = interrupt(data, monkeypatch, writes)
    decoded.clear()
    assert_same(load(data), expected)
    assert len(decoded) == left and not (entry / entries.UNFINISHED).exists()


def test_a_load_that_was_killed_at_its_end_decodes_nothing_again(data, expected, decoded):
    code = (
        "import os, sys; from regulax.data import Data, load, loading, parts;"
        "parts._PART_IMAGES = 4; loading.write_description = lambda *_: os._exit(9);"
        "load(Data(sys.argv[1], image_size=8))"
    )
    assert subprocess.run([sys.executable, "-c", code, data.source], check=False).returncode == 9
    assert_same(load(data), expected)
    assert not decoded


@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
@pytest.mark.parametrize("name", ["inputs.npy", "*/0.moved", "*/0.facts", "*/16.rows"])
def test_what_a_crash_has_damaged_is_made_again(data, expected, monkeypatch, name, kept):
    (file,) = interrupt(data, monkeypatch, 13).glob(name)
    content = file.read_bytes()
    file.write_bytes(content[: int(kept * len(content))].ljust(len(content) * bool(kept), b"\0"))
    assert_same(load(data), expected)


def test_rows_that_are_moved_side_by_side_land_in_their_places(data, expected, monkeypatch):
    monkeypatch.setattr("regulax.data.threads.LARGE", 0)
    assert_same(load(data), expected)


def test_a_file_that_changed_meanwhile_is_read_anew(data, monkeypatch, save):
    interrupt(data, monkeypatch, 6)
    status = (file := Path(data.source, "a/0.png")).stat()
    save(file, np.zeros((16, 16), np.uint8))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    dataset = load(data)
    assert not dataset.inputs[dataset.places == b"a/0.png"].any()


def test_two_commands_at_once_make_one_entry(data, expected):
    code = "import sys; from regulax.data import *; load(Data(sys.argv[1], image_size=8))"
    processes = [subprocess.Popen([sys.executable, "-c", code, data.source]) for _ in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(entries.entries()) == 1
    assert_same(load(data), expected)


def test_bad_files_in_any_part_are_all_named_each_time(data):
    for name in ("a/5.png", "b/9.png"):
        Path(data.source, name).write_bytes(b"")
    for _ in range(2):
        with pytest.raises(InputError, match=r"(?s)2 images.*a/5\.png.*b/9\.png"):
            load(data)


def test_a_passing_fault_of_the_disk_loses_little(data, expected, decoded, monkeypatch):
    def faulty(file, *more):
        if str(file).endswith("b/9.png"):
            raise OSError(errno.EIO, "Input/output error")
        return decode(file, *more)

    decode = images.decode
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Input/output"):
        patch.setattr(images, "decode", faulty)
        load(data)
    decoded.clear()
    assert_same(load(data), expected)
    assert len(decoded) <= 4


@pytest.fixture
def disk(monkeypatch):
    """Sets the size of a disk that holds nothing but the cache."""

    def of(size):
        def usage(_):
            free = size - sum(entry.size for entry in entries.entries())
            return collections.namedtuple("Usage", "free")(free)

        monkeypatch.setattr(shutil, "disk_usage", usage)

    return of


def test_data_that_the_disk_cannot_hold_is_refused_at_once(folder, disk, decoded):
    data = Data(folder("a", "b", each=100), image_size=1000)
    disk(10**8)
    message = r"200 images of 1000 x 1000 .* 0\.2 GB .* room for 0\.1 GB.*REGULAX_CACHE.*image_size"
    with pytest.raises(InputError, match=message):
        load(data)
    assert len(decoded) < 50 and not entries.entries()


def megabytes(name, count=1):
    x = np.random.default_rng(ord(name)).integers(0, 256, (25 * count, 200, 200), np.uint8)
    return load(Data.from_arrays(x, np.arange(len(x)) % 2, name=name, copies="keep"))


def titles():
    return sorted(entry.title[0] for entry in entries.entries() if entry.title)


def test_unused_entries_make_way_but_only_if_that_is_enough(disk):
    disk(3_500_000)
    held = megabytes("a")
    for name in "bcd":
        megabytes(name)
    assert titles() == ["a", "c", "d"]
    with pytest.raises(InputError, match="room for"):
        megabytes("e", 3)
    assert titles() == ["a", "c", "d"] and held.inputs.any()


def test_small_data_does_not_displace_what_is_past_the_limit_by_itself(monkeypatch):
    monkeypatch.setenv("REGULAX_CACHE_GB", "0.0015")
    for name, count in zip("abc", (2, 1, 1), strict=True):
        megabytes(name, count)
    assert titles() == ["a", "c"]
    entries.prune()
    assert not titles()


def test_a_very_large_file_is_checked_by_its_size_its_time_and_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_BLOCK", 4)
    found, file = set(), tmp_path / "file"
    for content, time in ((bytes(640), 0), (bytes(641), 0), (bytes(640), 1), (b"1" * 640, 0)):
        file.write_bytes(content)
        os.utime(file, (time, time))
        found.add(checksums.of_files([file], most=600))
    assert len(found) == 4


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "form",
    [np.asarray, np.asfortranarray, lambda x: x / 255, lambda x: x.transpose(0, 3, 1, 2) - 9.5],
)
def test_arrays_on_disk_give_what_those_in_memory_do(tmp_path, pictures, monkeypatch, write, form):
    x, y = form(pictures(12, (5, 6, 3))), np.arange(12) % 3
    given = {"x": x[:9].copy("K"), "y": y[:9], "x_test": x[9:], "y_test": y[9:]}
    expected = load(Data.from_arrays(**given, classes=[0, 2]))
    monkeypatch.setattr(scratch, "_IN_MEMORY", 0)
    monkeypatch.setattr(scratch, "_CHUNK_VALUES", 200)
    write(tmp_path / "set.npz", **given)
    assert_same(load(Data(tmp_path / "set.npz", classes=[0, 2])), expected)


@pytest.mark.parametrize("route", ["folder", "npz", "npy"])
def test_no_step_holds_the_images_in_memory(route, tmp_path, pictures, save, monkeypatch):
    monkeypatch.setattr(scratch, "_IN_MEMORY", 2**16)
    monkeypatch.setattr(scratch, "_CHUNK_VALUES", 2**16)
    x, y = pictures(500, (128, 128, 3)), np.arange(500) % 2
    np.savez(tmp_path / "set.npz", x=x, y=y)
    np.save(tmp_path / "x.npy", x)
    for number in range(len(x) * (route == "folder")):
        save(tmp_path / f"set/{y[number]}/{number}.bmp", x[number])
    megabytes("a")  # for what it imports
    load(Data.from_arrays(x[:20], y[:20]))
    tracemalloc.start()
    try:
        data = Data(tmp_path / ("set" if route == "folder" else "set.npz"))
        if route == "npy":
            data = Data.from_arrays(np.load(tmp_path / "x.npy", mmap_mode="r"), y)
        dataset = load(data)
        standardization(dataset, np.arange(len(x)))
        shifted.read(data, dataset, data)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 3
    finally:
        tracemalloc.stop()


def test_corrupted_copies_are_not_read_again_for_their_fingerprints(pictures, monkeypatch):
    dataset, rows = load(Data.from_arrays(pictures(4), [0, 1] * 2)), np.arange(4)
    first = [own.dataset.fingerprint for own in shifted.corrupted(dataset, rows, "set")]
    with monkeypatch.context() as patch:
        for name in ("_write_fingerprint", "read_rows"):
            patch.delattr(shifted, name)
        assert [own.dataset.fingerprint for own in shifted.corrupted(dataset, rows, "set")] == first
    relabelled = load(Data.from_arrays(dataset.inputs, 1 - dataset.labels))
    other = [own.dataset.fingerprint for own in shifted.corrupted(relabelled, rows, "set")]
    assert not set(first) & set(other)
