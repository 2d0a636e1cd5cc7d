import pytest
import tiny

import regulax as rx

ARMS = {"baseline": (), "../l2": rx.L2.tuned()}


def test_a_callback_gets_each_epoch_once_and_in_order_even_from_finished_runs(tmp_path):
    study, first, again = tiny.study(ARMS, trials=2), [], []
    results = tiny.run(study, tmp_path, callback=first.append)
    tiny.run(study, tmp_path, callback=again.append)
    assert sorted(map(repr, first)) == sorted(map(repr, again))
    *epochs, end = [e for e in first if (e.arm, e.seed) == ("../l2", 1) and e.kind != "trial"]
    record = results.record("../l2", 1)
    assert [(own.kind, own.step) for own in epochs] == [("epoch", 1), ("epoch", 2), ("epoch", 3)]
    assert [own.scores["validation_loss"] for own in epochs] == record.history["validation_loss"]
    assert end.kind == "end" and end.scores["test_accuracy"] == record.test.accuracy
    assert [*end.values] == ["l2.strength"] and any(own.kind == "trial" for own in first)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_epochs_arrive_while_the_run_trains(tmp_path, workers):
    def note(event):
        finished.append(len(tiny.stamps(tmp_path)))

    finished = []
    study = tiny.study(training=tiny.training(epochs=3 + 1000 * workers))
    tiny.run(study, tmp_path, callback=note, workers=workers)
    assert finished[0] == 0 and len(finished) == 2 * (study.training.epochs + 1)


def test_tensorboard_reads_the_curves_and_values_back(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_multiplexer")
    for _ in range(2):
        results = tiny.run(tiny.study(ARMS, trials=2), tmp_path, tensorboard=True)
    board = reader.EventMultiplexer().AddRunsFromDirectory(str(tmp_path / "tensorboard")).Reload()
    [run] = [name for name in board.Runs() if name.endswith("l2/seed 1")]
    record, curve = results.record("../l2", 1), board.Scalars(run, "validation_loss")
    assert [own.step for own in curve] == [1, 2, 3]
    assert [own.value for own in curve] == pytest.approx(record.history["validation_loss"])
    assert board.Scalars(run, "final/test_loss")[0].value == pytest.approx(record.test.loss)
    assert board.Scalars(run, "values/l2.strength")[0].value > 0 and len(board.Runs()) == 5
