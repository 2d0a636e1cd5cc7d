"""A disk and both kinds of bucket behave alike."""

import importlib.util
import threading
from pathlib import Path

import pytest
import servers
import tiny

import regulax as rx
from regulax import places
from regulax.places import Remote, place


@pytest.fixture(params=["disk", "gs", "s3"])
def home(request, tmp_path, bucket_servers):
    if request.param == "disk":
        return tmp_path
    return bucket_servers(request.param).bucket / tmp_path.name


@pytest.mark.parametrize("given", ["s3://b/a", "S3://b//a/", Path("s3://b/a")])
def test_a_url_is_a_bucket_even_after_path_has_had_it(given):
    assert place(given) == Remote("s3", "b/a")


@pytest.mark.parametrize("given", ["runs/a:/b", "tfds:mnist", "C:/runs", "/gs:/b"])
def test_other_names_are_paths(given):
    assert place(given) == Path(given)


@pytest.mark.parametrize("out", ["az://c/study", Path("https://x/y"), "gs://", "s3://b/../c"])
def test_a_url_that_cannot_be_opened_makes_no_local_folder(out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for attempt in (tiny.run, lambda _, source: tiny.run(tiny.study(data=rx.Data(source)), "out")):
        with pytest.raises(rx.InputError, match=r"gs://|s3://"):
            attempt(tiny.study(), out)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    for scheme, extra in (("gs", "gcs"), ("s3", "s3")):
        with pytest.raises(rx.InputError, match=rf"pip install '\.\[{extra}\]'"):
            rx.read(f"{scheme}://lab/study")


def test_the_cache_cannot_be_in_a_bucket(monkeypatch):
    monkeypatch.setenv("REGULAX_CACHE", "gs://lab/cache")
    with pytest.raises(rx.InputError, match="on this machine"):
        rx.data.load(rx.Data("moons"))


def test_names_stay_text_and_a_prefix_is_no_part_of_a_longer_one(home):
    names = ["a/[1]*?.txt", "a/b c/é#%20&+.txt", "ab/other.txt"]
    for name in names:
        places.write(home / name, name.encode())
    assert {*places.times(home)} == {*names}
    assert {*places.times(home / "ab/other.txt")} == {""}
    assert {path.name for path in home.glob("a/*")} == {"[1]*?.txt", "b c"}
    assert [places.read(home / name) for name in names] == [name.encode() for name in names]
    assert (home / "a").is_dir() and (home / names[0]).is_file() and not (home / "a/b").exists()
    places.remove(home / "a")
    places.move(home / "ab/other.txt", home / "ab/moved.txt")
    places.unlink(home / "never")
    assert {*places.times(home)} == {"ab/moved.txt"}
    assert places.read(home / names[0]) is None and places.times(home / "a") == {}


def test_a_bucket_that_is_not_there_is_named_before_training(bucket):
    with pytest.raises(OSError, match=r"no bucket .*no-such-lab$"):
        tiny.run(tiny.study(), f"{bucket.scheme}://no-such-lab/study")


@pytest.mark.slow
def test_an_outage_is_waited_out_and_never_reads_as_a_missing_file(bucket_servers, monkeypatch):
    server = bucket_servers("s3")
    places.write(file := server.bucket / "outage", b"kept")
    server.stop()
    try:
        with monkeypatch.context() as hasty:
            hasty.setattr(places, "PATIENCE", 0)
            for question in (file.exists, lambda: places.read(file), lambda: places.times(file)):
                with pytest.raises(OSError, match="s3://lab/outage") as raised:
                    question()
                assert not isinstance(raised.value, FileNotFoundError)
    finally:
        places._outages.clear()
        (later := threading.Timer(25, server.start)).start()
    assert places.read(file) == b"kept"
    later.join()


@pytest.mark.slow
def test_wrong_credentials_are_refused_at_once(bucket_servers, monkeypatch):
    out = bucket_servers("s3").bucket / "study"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", servers.OFFLINE["AWS_SECRET_ACCESS_KEY"][::-1])
    done = tiny.regulax("status", out, timeout=60)
    assert done.returncode == 2 and "s3://lab/study" in done.stderr and "Forbidden" in done.stderr
