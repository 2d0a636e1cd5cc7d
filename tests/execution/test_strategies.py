"""Packs, streaming and resuming, on arms that combine most kinds of hook."""

import shutil

import numpy as np
import pytest
import tiny

import regulax as rx
from regulax.devices import loop
from regulax.devices.engine import Engine
from regulax.execution import signals
from regulax.execution.worker import Worker
from regulax.store import arrays

METHODS = (rx.Dropout(0.2), rx.BatchNorm(), rx.EMA(0.5), rx.SAM(), rx.Cutout(), rx.WeightDecay())
STUDY = tiny.study(
    {"all": (*METHODS, rx.EarlyStopping(patience=1, min_delta=0.2))},
    data=rx.Data("digits", per_class=10),
    training=rx.Training(rx.SGD(0.1, 0.9), epochs=8, batch_size=3),
    seeds=3,
)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return tiny.run(STUDY, tmp_path_factory.mktemp("undisturbed"), strategy="steps")


class Whimsical(rx.Regularizer):
    """Stops at an epoch that depends on the seed."""

    def stopping(self, history):
        last = 1 + int(history["objective"][0] * 50) % 4
        return rx.Decision(len(history["epoch"]) >= last, True)


def test_strategies_agree_to_rounding(tmp_path):
    how = rx.Training(rx.SGD(0.1), epochs=4, batch_size=24)
    study = tiny.study({"all": (*METHODS, Whimsical())}, data=STUDY.data, seeds=4, training=how)
    expected, *others = (
        tiny.run(study, tmp_path / s, strategy=s).runs for s in ("steps", "scan", "pack")
    )
    assert expected.epochs_trained.nunique() > 1, "some run must stop before its neighbours"
    for found in others:
        assert list(found.epochs_trained) == list(expected.epochs_trained)
        np.testing.assert_allclose(found.test_loss, expected.test_loss, rtol=1e-4)


def test_streamed_data_gives_the_same_bits(undisturbed, tmp_path):
    results = tiny.run(STUDY, tmp_path, strategy="steps", stream=True)
    assert tiny.outcomes(results) == tiny.outcomes(undisturbed)


def interrupt(monkeypatch, study, out, after, **options):
    """Ask for a stop once `after` stretches of steps are done."""
    advance, calls = Engine.advance, []

    def counting(self, *arguments):
        calls.append(None)
        if len(calls) == after:
            signals.stop_requested.set()
        return advance(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(signals.Interrupted):
        patch.setattr(Engine, "advance", counting)
        patch.setattr(loop, "_visits", lambda stretches, *_: ([own] for own in stretches))
        tiny.run(study, out, **options)


def checkpoints(out):
    return list((out / ".regulax" / "checkpoints").glob("*"))


def test_resuming_within_an_epoch_gives_the_same_bits(undisturbed, tmp_path, monkeypatch):
    interrupt(monkeypatch, STUDY, tmp_path, after=3, strategy="steps")
    assert [path.name[-3:] for path in checkpoints(tmp_path)] == ["-43"]  # 27 steps, then 16
    damaged = shutil.copytree(tmp_path, tmp_path.with_name("damaged"))
    for file in damaged.glob(".regulax/checkpoints/*/arrays/**/d/*"):
        file.write_bytes(file.read_bytes()[:20])
    start, starts = loop.start, []
    monkeypatch.setattr(loop, "start", lambda *a: starts.append(None) or start(*a))
    for out, fresh in ((tmp_path, 2), (damaged, 5)):
        assert tiny.outcomes(tiny.run(STUDY, out, strategy="steps")) == tiny.outcomes(undisturbed)
        assert len(starts) == fresh and not checkpoints(out)


class Scripted(rx.EarlyStopping):
    def stopping(self, history):
        return super().stopping(history | {self.monitor: [1, 2, 2, 2, 0][: len(history["epoch"])]})


@pytest.mark.parametrize("strategy", ["scan", "pack"])
def test_patience_and_best_weights_survive(strategy, tmp_path, monkeypatch):
    study = tiny.study({"a": Scripted(patience=3)}, training=tiny.training(epochs=5))
    interrupt(monkeypatch, study, tmp_path / "out", after=3, strategy=strategy)
    results = tiny.run(study, tmp_path / "out", strategy=strategy)
    assert (results.record("a", 0).epochs_trained, results.record("a", 0).chosen_epoch) == (4, 1)
    assert tiny.outcomes(results) == tiny.outcomes(
        tiny.run(study, tmp_path / "b", strategy=strategy)
    )


def test_a_kill_between_the_stop_and_the_test_costs_no_more_steps(tmp_path, monkeypatch):
    study = tiny.study({"a": Scripted(patience=3)}, training=tiny.training(epochs=5), seeds=1)
    write = Worker._save

    def killed_at_the_end(self, ids, position, engine):
        write(self, ids, position, engine)
        if position.finished:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Worker, "_save", killed_at_the_end)
        tiny.run(study, tmp_path, checkpoint_seconds=0)
    assert len(checkpoints(tmp_path)) == 1
    monkeypatch.delattr(Engine, "advance")
    record = tiny.run(study, tmp_path).record("a", 0)
    assert (record.status, record.epochs_trained, record.chosen_epoch) == ("ok", 4, 1)


def test_a_kill_within_a_save_leaves_the_pack_together(tmp_path, monkeypatch):
    save, saved = arrays.drafted, []

    def killed_at_the_fifth(*arguments):
        saved.append(save(*arguments))
        if len(saved) == 5:
            raise KeyboardInterrupt
        return saved[-1]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(arrays, "drafted", killed_at_the_fifth)
        tiny.run(tiny.study(seeds=3), tmp_path, strategy="pack", checkpoint_seconds=0)
    train, packs = loop.train, []
    monkeypatch.setattr(loop, "train", lambda p, *a: packs.append(p.step) or train(p, *a))
    assert tiny.run(tiny.study(seeds=3), tmp_path, strategy="pack").finished
    assert len(packs) == 1 and packs[0] > 0 and not checkpoints(tmp_path)


def test_a_checkpoint_names_its_leaves_and_yields_to_an_edited_rule(tmp_path, monkeypatch):
    class Limited(rx.Regularizer):
        def stopping(self, history):
            return rx.Decision(False, len(history["epoch"]) <= limit)

    study = tiny.study({"a": Limited()}, training=tiny.training(epochs=5), seeds=1)
    limit = 1
    interrupt(monkeypatch, study, tmp_path, after=3, strategy="scan")
    assert "state/params/dense1/kernel" in arrays.load(*checkpoints(tmp_path))[0]
    limit = 2
    assert tiny.run(study, tmp_path, strategy="scan").record("a", 0).chosen_epoch == 2


def test_a_stopped_run_takes_the_steps_of_one_that_goes_on(tmp_path, monkeypatch):
    arms = rx.add_one(soon=Scripted(patience=1), later=Scripted(patience=3))
    study = tiny.study(arms, training=tiny.training(epochs=5))
    alone = {}
    for name, arm in study.arms.items():
        own = tiny.study({name: arm}, training=study.training)
        alone |= tiny.outcomes(tiny.run(own, tmp_path / name, strategy="scan"))
    interrupt(monkeypatch, study, tmp_path / "all", after=3, strategy="scan")
    train, packs = loop.train, []
    monkeypatch.setattr(loop, "train", lambda p, *a: packs.append(p.step) or train(p, *a))
    together = tiny.run(study, tmp_path / "all", keep="all", strategy="scan")
    assert packs == [15, 0] and list(together.runs.epochs_trained) == [5, 5, 2, 2, 4, 4]
    assert tiny.outcomes(together) == alone


def test_a_stopped_runs_damaged_checkpoint_costs_the_other_no_steps(tmp_path, monkeypatch):
    study = tiny.study(rx.add_one(stopped=Scripted(patience=3)), seeds=1)
    interrupt(monkeypatch, study, tmp_path, after=2, strategy="scan")
    (checkpoints(tmp_path)[0] / "about.json").write_text("{")
    train, packs = loop.train, []
    monkeypatch.setattr(loop, "train", lambda p, *a: packs.append(p.step) or train(p, *a))
    assert tiny.run(study, tmp_path, strategy="scan").finished and sorted(packs) == [0, 10]
