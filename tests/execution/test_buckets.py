"""Studies and data in a bucket give what they give on a disk."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest
import tiny
from PIL import Image

import regulax as rx
from regulax import places
from regulax.data import load, mirror
from regulax.execution import signals
from regulax.store import checkpoints
from regulax.store.folder import Folder
from regulax.store.status import tally

ARMS = rx.add_one(dropout=rx.Dropout())


@pytest.fixture(autouse=True)
def nothing_lands_in_the_working_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(here := tmp_path_factory.mktemp("working"))
    yield
    assert not list(here.iterdir())


def photos(folder, count=6):
    rng, rows = np.random.default_rng(0), []
    for number in range(2 * count):
        (folder / (kind := ["cat", "dog"][number % 2])).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(folder / kind / f"{number} #.png")
        rows.append((f"{kind}/{number} #.png", "ab"[number < count]))
    return pd.DataFrame(rows, columns=["file", "label"])


def test_an_interrupted_study_goes_on_and_can_be_copied_either_way(bucket, tmp_path, monkeypatch):
    study, save = tiny.study(ARMS), checkpoints.save
    local = tiny.run(study, tmp_path / "local", keep="best")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(checkpoints, "save", lambda *a: (save(*a), signals.stop_requested.set()))
        tiny.run(study, str(bucket), keep="best", checkpoint_seconds=0)
    assert checkpoints.saved_steps(Folder(bucket))
    assert sum(own["left"] for own in tally(str(bucket))[0].values()) == 4

    results = tiny.run(study, str(bucket), keep="best")
    assert tiny.outcomes(rx.read(str(bucket))) == tiny.outcomes(local)
    assert (results.path / "table.csv").read_bytes() == (local.path / "table.csv").read_bytes()
    assert {*places.times(bucket / ".regulax")} == {".gitignore", "report"}
    assert len(bucket.glob("weights/*")) == 2

    places.copy_all(bucket, tmp_path / "down")
    places.copy_all(local.path, bucket / "up")
    x, folders = tiny.blobs()[0], (str(bucket), tmp_path / "down", bucket / "up")
    for folder in folders:
        assert (rx.load(folder).probabilities(x) == rx.load(local.path).probabilities(x)).all()


@pytest.mark.slow
def test_edits_earlier_tables_and_damage_are_treated_as_on_a_disk(bucket):
    places.write(bucket / "mine/table.csv", b"mine")
    with pytest.raises(rx.InputError, match="regulax did not write"):
        tiny.run(tiny.study(), bucket / "mine")
    out = bucket / "study"
    first = tiny.run(tiny.study(ARMS), out, keep="all")
    places.write(out / "table.tex", b"edited")
    weights = out.glob("weights/*")[0]
    places.write(weights / f"arrays/{max(places.times(weights / 'arrays'))}", b"damaged")
    tiny.run(tiny.study(ARMS), out, keep="all")
    assert (out / "table.yours-1.tex").read_bytes() == b"edited"
    assert all(rx.load(out, arm, seed=seed) for arm in ARMS for seed in (0, 1))
    tiny.run(tiny.study(), out)
    assert rx.read(out / "earlier/1").table.equals(first.table)


@pytest.mark.slow
def test_every_command_takes_urls(bucket, tmp_path):
    photos(tmp_path / "photos", 12)
    places.copy_all(tmp_path / "photos", data := bucket / "photos")
    out, model = bucket / "study", bucket / "model"
    options = "--model", "mlp", "--methods", "l2", "--trials", 0, "--epochs", 2, "--folds", 0
    commands = [
        ("ablate", data, *options, "--seeds", 2, "--keep", "all", "--tensorboard", "--out", out),
        ("status", out),
        ("score", out, "--on", f"again={data}", "--workers", 0),
        ("report", out, "--against", out),
        ("rerun", out, "--out", bucket / "rerun", "--workers", 0),
        ("export", out, bucket / "exported"),
        ("finalize", out, "--out", model, "--workers", 0),
        ("predict", out, data / "cat"),
        ("predict", model, data / "dog/1 #.png"),
    ]
    for command in commands:
        done = tiny.regulax(*command)
        assert done.returncode == 0, done.stderr
    assert pd.read_csv(io.StringIO(done.stdout)).path.tolist() == [f"{data}/dog/1 #.png"]
    assert {*places.times(model)} == {"model.json", "model.safetensors"}
    assert len(places.times(out / "tensorboard")) == 4
    assert rx.read(out).manifest.added == {"again": {"photos": str(data)}}
    assert (bucket / "exported/report.html").exists()


@pytest.mark.slow
def test_three_shards_with_no_disk_in_common_share_a_tuned_study(bucket, tmp_path, monkeypatch):
    file = tiny.study_file(tmp_path, "rx.add_one(l2=rx.L2.tuned())", more="trials=3")
    assert tiny.regulax("run", file, "--out", tmp_path / "local").returncode == 0
    shards = []
    for index in range(3):
        monkeypatch.setenv("REGULAX_CACHE", str(tmp_path / f"cache-{index}"))
        options = "--out", bucket, "--workers", 0, "--shard", f"{index}/3"
        shards.append(subprocess.Popen(tiny.command("run", file, *options)))
    assert [shard.wait(300) for shard in shards] == [0, 0, 0]
    assert (bucket / "table.csv").read_bytes() == (tmp_path / "local/table.csv").read_bytes()


def test_data_follows_its_bucket_and_only_changes_are_fetched(bucket, tmp_path, monkeypatch):
    def same(name=""):
        there, here = load(rx.Data(str(bucket / name))), load(rx.Data(tmp_path / name))
        assert (there.fingerprint, there.classes) == (here.fingerprint, here.classes)
        return there

    labels = photos(tmp_path)
    places.copy_all(tmp_path, bucket)
    # Marks of folders. MinIO hides what lies below one without a slash.
    for mark in ("dog/", "cat") if bucket.scheme == "gs" else ("dog/",):
        bucket.ask("pipe_file", f"{bucket.key}/{mark}", b"")
    assert same().classes == ("cat", "dog")

    copy, fetched = places.copy, []
    monkeypatch.setattr(places, "copy", lambda *own: (copy(*own), fetched.append(own[0].name)))
    (tmp_path / "cat/0 #.png").unlink()
    places.unlink(bucket / "cat/0 #.png")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "dog/1 #.png")
    copy(tmp_path / "dog/1 #.png", bucket / "dog/1 #.png")
    assert len(same().labels) == 11 and fetched == ["1 #.png"]

    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path / ".another machine"))
    labels[1:].to_csv(tmp_path / "labels.csv", index=False)
    copy(tmp_path / "labels.csv", bucket / "labels.csv")
    assert same("labels.csv").classes == ("a", "b")


def test_a_table_is_fetched_without_its_neighbours_and_found_by_name(bucket, monkeypatch):
    x, y = tiny.blobs()
    places.write(bucket / "rows.csv", pd.DataFrame(x).assign(kind=y).to_csv(index=False).encode())
    places.write(bucket / "rows.csv.large", b"not wanted")
    monkeypatch.setenv("REGULAX_DATA", str(bucket))
    copy, fetched = places.copy, []
    monkeypatch.setattr(places, "copy", lambda *own: (copy(*own), fetched.append(own[0].name)))
    assert len(load(rx.Data("rows.csv", target="kind")).labels) == 90 and fetched == ["rows.csv"]
    with pytest.raises(rx.InputError, match="no data at"):
        load(rx.Data(str(bucket / "rows")))


def test_an_object_cannot_be_written_outside_the_cache(bucket, monkeypatch):
    monkeypatch.setattr(places.Remote, "exists", lambda _: True)
    monkeypatch.setattr(places.Remote, "objects", lambda _: {"../x": places.Stored(1, 0, "")})
    with pytest.raises(rx.InputError, match="no name that a file can have"):
        load(rx.Data(str(bucket)))


def test_a_name_is_found_however_it_is_spelled_and_may_become_a_folder(
    bucket, tmp_path, monkeypatch
):
    places.write(bucket / "photos", b"at first a file")
    mirror.local(bucket / "photos")
    places.unlink(bucket / "photos")
    photos(tmp_path)
    places.copy_all(tmp_path, bucket / "photos")
    assert len([*mirror.local(bucket / "photos/cat").iterdir()]) == 6
    monkeypatch.setenv("REGULAX_DATA", str(bucket))
    assert [len(load(rx.Data(name)).labels) for name in ("photos/", "./photos")] == [12, 12]
    with pytest.raises(rx.InputError, match="no data at"):
        mirror.local(bucket / "nothing.npz")
