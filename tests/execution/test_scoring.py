"""Scoring is a job of its own: a run that has its weights is never trained again for it."""

import tracemalloc

import numpy as np
import pytest
import tiny

import regulax as rx
from regulax.execution.worker import Worker
from regulax.store.folder import Folder

pytestmark = pytest.mark.usefixtures("no_figures")
ARMS = rx.add_one(own=(rx.BatchNorm(), rx.Dropout(), rx.MCDropout(2), rx.SpectralNorm(), rx.EMA()))


def margin(factor):
    class Margin(rx.Metric):
        higher_is_better = True

        def per_example(self, logits, label):
            return factor * (logits[label] - logits.mean())

    return Margin()


@pytest.mark.parametrize("strategy", ["auto", "pack"])
def test_test_data_is_scored_from_stored_weights(strategy, tmp_path, monkeypatch, capsys):
    study = tiny.study(ARMS | {"stop": rx.EarlyStopping(patience=1)})
    direct = tiny.run(study, tmp_path / "direct", strategy=strategy)
    blind = tiny.run(study, tmp_path / "out", keep="all", test=False, strategy=strategy)
    assert (
        list(blind.runs.record) == list(direct.runs.record) and blind.record("own", 0).test is None
    )
    monkeypatch.delattr(Worker, "_train")
    later = tiny.run(study, tmp_path / "out", progress=True, strategy=strategy)
    assert tiny.outcomes(later) == tiny.outcomes(direct)
    assert "scoring 6 runs from stored weights" in capsys.readouterr().err
    again = tiny.run(study, tmp_path / "out", test=False)
    assert tiny.outcomes(again) == tiny.outcomes(blind)


def test_a_new_or_edited_metric_is_scored_from_stored_weights(tmp_path, monkeypatch):
    first = tiny.run(tiny.study(ARMS), tmp_path, keep="all").runs
    monkeypatch.delattr(Worker, "_train")
    found = [tiny.run(tiny.study(ARMS, metric=margin(f)), tmp_path).runs for f in (1, 2)]
    np.testing.assert_allclose(found[1].test_margin, 2 * found[0].test_margin)
    by_loss = tiny.run(tiny.study(ARMS, metric="log_loss"), tmp_path).runs
    np.testing.assert_allclose(by_loss.test_log_loss, first.test_loss, 1e-6)
    monkeypatch.delattr(Worker, "score")
    assert tiny.run(tiny.study(ARMS, metric=margin(1)), tmp_path).runs.equals(found[0])


def test_an_edited_metric_trains_again_where_a_rule_watched_it(tmp_path):
    arms = {"a": rx.EarlyStopping("validation_metric")}
    studies = (tiny.study(arms, metric=margin(factor), seeds=1) for factor in (1, -1))
    first, second = (tiny.run(study, tmp_path).record("a", 0) for study in studies)
    assert first.id != second.id
    assert (first.chosen_epoch, second.chosen_epoch) == (3, 1)


def test_damaged_weights_are_trained_again_and_not_scored(tmp_path):
    tiny.run(tiny.study(seeds=1), tmp_path / "out", keep="all", test=False)
    next(tmp_path.glob("out/weights/*/about.json")).write_text("{")
    found, direct = (tiny.run(tiny.study(seeds=1), tmp_path / name) for name in ("out", "direct"))
    assert tiny.outcomes(found) == tiny.outcomes(direct)


@pytest.mark.parametrize("alike", [True, False])
def test_a_run_that_is_trained_again_keeps_old_scores_only_if_it_ends_alike(alike, tmp_path):
    study, folder = tiny.study(seeds=1), Folder(tmp_path)
    tiny.run(study, tmp_path, test=False)
    (record,) = folder.records()
    loss = record.train.loss
    record.train.values["loss"] += 0 if alike else 0.01  # as another device might round
    folder.write_record(record.but(scores=record.scores | {"older test": record.validation}))
    assert tiny.run(study, tmp_path).record("baseline", 0).train.loss == loss
    assert ("older test" in folder.read_record(record.id).scores) == alike


def test_another_test_set_is_no_other_run(tmp_path):
    x, y = tiny.blobs(40, seed=5)
    study = tiny.study(rx.add_one(other=rx.Arm(data=tiny.data(x_test=x, y_test=y))), seeds=1)
    results = tiny.run(study, tmp_path, keep="best")
    first, other = (results.record(arm, 0) for arm in study.arms)
    assert first.id == other.id and (first.test.count, other.test.count) == (31, 40)
    assert other.test.accuracy == (rx.load(tmp_path, "other").predict(x) == y.astype(str)).mean()
    assert results.table.outcome[1] != "identical"


def test_only_runs_without_weights_are_trained_again(tmp_path, monkeypatch, capsys):
    tiny.run(tiny.study(seeds=3), tmp_path, keep="best", test=False)
    train, trained = Worker._train, []
    monkeypatch.setattr(
        Worker, "_train", lambda self, jobs: trained.extend(jobs) or train(self, jobs)
    )
    assert tiny.run(tiny.study(seeds=3), tmp_path, keep="best", progress=True).finished
    assert {job.run.seed for job in trained} == {0, 1, 2} - {rx.load(tmp_path).seed}
    assert "because new scores need weights" in capsys.readouterr().err


def test_a_run_that_fails_when_it_is_trained_again_keeps_its_record(tmp_path, monkeypatch):
    before = tiny.outcomes(tiny.run(tiny.study(), tmp_path, test=False))
    monkeypatch.delattr(Worker, "_train")
    with pytest.raises(rx.InputError, match="Its record is kept"):
        tiny.run(tiny.study(), tmp_path)
    assert tiny.outcomes(tiny.run(tiny.study(), tmp_path, test=False)) == before


def test_a_record_holds_each_test_examples_prediction(tmp_path):
    x, y = tiny.blobs(31, seed=1)
    test = tiny.run(tiny.study(seeds=1), tmp_path, keep="best").record("baseline", 0).test
    chances = rx.load(tmp_path).probabilities(x)
    predicted, sure = (test.predictions[name].array(31) for name in ("predicted", "probability"))
    assert (test.correct == (predicted == np.sort(y))).all()
    np.testing.assert_allclose(np.sort(sure), np.sort(chances.max(1)), 1e-3)


def test_many_classes_take_no_memory_per_example_and_class(tmp_path):
    y = np.arange(6000) % 1500
    data = rx.Data.from_arrays(np.random.default_rng(0).normal(size=(6000, 4)), y, copies="keep")
    study = tiny.study(data=data, training=tiny.training(epochs=1, batch_size=256), seeds=1)
    tiny.run(study, tmp_path / "warm")
    tracemalloc.start()
    tiny.run(study, tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 1500 * 4, "half of the training split's logits"


def test_cost_counts_products_and_leaves_compiling_out(tmp_path):
    results = tiny.run(tiny.study({"baseline": (), "sam": rx.SAM()}), tmp_path)
    record, first, second = results.record("baseline", 0), 2 * 4 * 8, 2 * 8 * 3
    steps = 3 * -(-record.train.count // 16)
    # The first layer passes no gradient back.
    assert record.flops == steps * 16 * (2 * first + 3 * second)
    assert record.prediction_flops == first + second
    assert results.costs.relative_flops.tolist() == [1, 2]
    assert 0 < record.training_seconds < record.seconds
