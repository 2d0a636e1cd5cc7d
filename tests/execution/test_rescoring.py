"""Scores that are wanted of runs that were trained, stored or exported for another purpose."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
import tiny

import regulax as rx
from regulax import report
from regulax.execution import scoring

pytestmark = pytest.mark.usefixtures("no_figures")
FORMAT_1 = Path(__file__).parents[1] / "store/format-1"


class Right(rx.Metric):
    higher_is_better = is_fraction = True

    def per_example(self, logits, label):
        return logits.argmax() == label


def test_a_renamed_metric_beside_a_stopping_rule(tmp_path):
    arms = {"stop": rx.EarlyStopping(patience=1)}
    for metric in (Right(), type("Other", (Right,), {})()):
        runs = tiny.run(tiny.study(arms, metric=metric, seeds=1), tmp_path, keep="all").runs
        assert runs[f"test_{metric.name}"][0] == runs.test_accuracy[0]


def test_from_means_gets_a_jax_array_and_a_fraction_must_be_one(tmp_path):
    class Indexed(Right):
        def from_means(self, means):
            return means.at[...].multiply(2) / 2

    class Percent(Right):
        def from_means(self, means):
            return 100 * means

    assert not tiny.run(tiny.study(metric=Indexed(), seeds=1), tmp_path).failures
    with pytest.raises(rx.InputError, match="is_fraction"):
        tiny.run(tiny.study(metric=Percent()), tmp_path)


def test_settings_that_share_a_run_are_all_scored_though_training_never_repeats(
    tmp_path, monkeypatch
):
    real, drift = scoring.scores, itertools.count()

    def drifting(*arguments):
        (found := real(*arguments)).values["loss"] += 1e-9 * next(drift)
        return found

    monkeypatch.setattr(scoring, "scores", drifting)
    x, y = tiny.blobs(40, seed=5)
    tiny.run(tiny.study(), tmp_path)
    results = tiny.run(
        tiny.study(data={"a": tiny.data(), "b": tiny.data(x_test=x, y_test=y)}), tmp_path
    )
    assert results.finished and results.runs.record.nunique() == 2


def test_a_study_that_is_run_in_its_export_makes_what_that_left_out(tmp_path):
    arms = rx.add_one(l2=rx.L2())
    report.export(tiny.run(tiny.study(arms), tmp_path / "a"), tmp_path / "b")
    study = tiny.study(arms, metric="balanced_accuracy")
    assert tiny.run(study, tmp_path / "b").table.equals(tiny.run(study, tmp_path / "a").table)


def test_running_in_a_folder_of_format_1_keeps_its_table_whole(tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "out")
    own = (rx.BatchNorm(), rx.Dropout(rx.Uniform(0.05, 0.6)), rx.EarlyStopping())
    tiny.run(tiny.study(rx.add_one(all=own), trials=2), out)
    assert rx.read(out / "earlier/1").runs.equals(rx.read(FORMAT_1).runs)
    tiny.assert_close(rx.load(out / "earlier/1").weights, rx.load(FORMAT_1).weights, 0)


def test_a_recipe_and_a_tuned_patience_of_format_1_mean_what_they_did(tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    manifest = json.loads((old / "manifest.json").read_bytes())
    arms = manifest["settings"][0]["arms"]
    arms.append(arms[1] | {"name": "recipe", "ranges": {}})
    arms[1]["ranges"]["early_stopping.patience"] = {"text": "Choice(20, 10, 5)", "chosen": 10}
    (old / "manifest.json").write_text(json.dumps(manifest))
    assert "the recipe has no row" in " ".join(rx.read(old).verdict)
    own = (rx.BatchNorm(), rx.Dropout.tuned(), rx.EarlyStopping.tuned())
    again = tiny.run(tiny.study(rx.add_one(all=own)), tmp_path / "new", values=old)
    assert again.table.methods[1] == "BatchNorm(); Dropout(rate=0.275); EarlyStopping()"
