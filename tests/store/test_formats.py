"""Studies stored by releases. They are never regenerated: every later release must open them."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import tiny

import regulax as rx
from regulax.config.forms import to_form, written
from regulax.store import checkpoints, migrations
from regulax.store.folder import Folder

STORED = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_a_stored_study_opens_whole(path):
    results, stored = rx.read(path), pd.read_csv(path / "table.csv")
    assert results.finished and len(list(Folder(path).records())) == len(
        list(path.glob("records/*"))
    )
    columns = ["n", "test_accuracy", "test_accuracy_sd", "difference", "difference_low", "p_holm"]
    tiny.assert_close(results.table[columns].to_numpy(float), stored[columns].to_numpy(float), 1e-9)

    x, labels = tiny.blobs(31, seed=1)
    for arm in stored.arm:
        classifier = rx.load(path, arm)
        found = (classifier.predict(x) == labels.astype(str)).mean()
        assert found == results.record(arm, classifier.seed).test.accuracy


def test_a_tuned_table_of_format_1_claims_no_more_than_it_covers():
    results = rx.read(Path(__file__).parent / "format-1")
    assert "another search could differ" in " ".join(str(results).split())


def test_groups_of_format_1_still_count():
    folder = Path(__file__).parents[2] / "results/fruits360"
    groups = json.loads((folder / "manifest.json").read_text("utf-8"))["settings"][0]["test_groups"]
    expected = 1 / (pd.Series(groups).value_counts(normalize=True) ** 2).sum()
    assert rx.read(folder).table.effective_groups.max() == pytest.approx(expected)


def test_reading_and_reporting_leave_the_stored_files_as_they_are(tmp_path, no_figures):
    path = shutil.copytree(STORED[0], tmp_path / "copy")
    before = {f: f.read_bytes() for f in path.rglob("*") if f.is_file() and f.suffix != ".csv"}
    rx.report.write(rx.read(path))
    rx.load(path)
    assert {file: file.read_bytes() for file in before} == before
    exported = rx.report.export(rx.read(path), tmp_path / "exported")
    pd.testing.assert_frame_equal(exported.table, rx.read(path).table)


def test_a_checkpoint_of_format_1_opens_whole_and_trains_on(tmp_path, monkeypatch, no_figures):
    x, y = tiny.blobs()
    data = rx.Data.from_arrays(x, y, x_test=x + 1, y_test=y, validation=0.2)
    study = tiny.study(
        {"all": (rx.BatchNorm(), rx.Dropout(), rx.EarlyStopping())}, data=data, seeds=1
    )
    run = tiny.run(study, tmp_path / "first").runs.record[0]
    shutil.copytree(STORED[0] / "checkpoint", Folder(tmp_path / "out").checkpoint(run, 5))
    load, opened = checkpoints.load, []

    def spy(*arguments):
        state, monitor = load(*arguments)
        opened.append(jax.tree.map(np.copy, (state, monitor.kept, monitor.crossed)))
        return state, monitor

    monkeypatch.setattr(checkpoints, "load", spy)
    record = tiny.run(study, tmp_path / "out").record("all", 0)
    ((state, kept, crossed),) = opened
    assert state.step == 5 and state.params["dense1"]["kernel"].shape == (4, 8)
    tiny.assert_close(kept, rx.Weights(state.params, state.batch_stats), 0)
    assert crossed.finite.tolist() == [True] * 18
    assert (
        record.history["epoch"] == [1, 2, 3]
        and record.history["objective"][0] == 1.5536502202351887
    )
    assert [len(own) for own in record.rulings.decisions] == [3, 3, 3]


@pytest.mark.parametrize(
    "value",
    [
        rx.Dropout({"conv1": 0.1, "it's": rx.Choice(0.1, 0.2)}),
        rx.Training(rx.SGD(rx.LogUniform(1e-5, 1), schedule=rx.StepDecay((3,)))),
        rx.EarlyStopping(baseline=-1.5),
        rx.Data("a (b), c=d", image_size=(2, 3)),
    ],
    ids=repr,
)
def test_text_of_format_1_becomes_the_form_of_the_same_value(value):
    assert migrations._form(repr(value)) == to_form(value)


@pytest.mark.parametrize("text", ["Data(<arrays 'a'>)", "__import__('os').x", "f(*a)", "-x", ""])
def test_other_text_of_format_1_stays_text(text):
    assert written(migrations._form(text)) == text


def test_a_command_of_format_1_becomes_data():
    line = "regulax ablate --refit 'my photos' --seeds=3 --label-noise 0.1 --no-stream --arms a,b"
    assert migrations._invocation(line)["options"] == {
        **{"refit": True, "source": "my photos", "seeds": 3},
        **{"label_noise": 0.1, "stream": False, "arms": "a,b"},
    }
