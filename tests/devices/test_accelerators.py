"""What is done on a GPU or TPU, with this CPU in its place."""

import collections
import dataclasses
import threading

import jax
import numpy as np
import pandas as pd
import pytest
import tiny
from hypothesis import given, strategies as st
from jax._src import compiler

import regulax as rx
from regulax.devices import forms, loop
from regulax.devices.forms import Form, cover, worthwhile
from regulax.devices.mesh import Devices
from regulax.platforms import traced_for

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def counts(monkeypatch):
    """Of what costs an accelerator time. The compilations are those of programs for packs."""
    found = collections.Counter()

    def count(owner, name, key):
        def counting(*arguments, **options):
            found[key(*arguments)] += 1
            return original(*arguments, **options)

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, counting)

    def compiling(backend, module, *_):
        where = threading.current_thread().name.partition("_")[0]
        return "lifted" in str(module.operation.attributes["sym_name"]) and where

    count(compiler, "compile_or_get_cached", compiling)
    count(Devices, "fetch", lambda *_: "fetches")
    count(Devices, "per_run", lambda *_: "sends")
    count(loop, "train", lambda *_: "packs")
    return found


def winning(monkeypatch, *timed):
    monkeypatch.setattr(forms, "fastest", lambda *_: list(timed))


def on_accelerator(study, out, **options):
    with traced_for("gpu"):
        return tiny.run(study, out, **options)


def assert_alike(found, expected):
    assert not found.failures
    for column in ("chosen_epoch", "epochs_trained", "validation_loss", "test_loss"):
        np.testing.assert_allclose(found.runs[column], expected.runs[column], rtol=2e-4)


def test_compiling_and_transfers_grow_neither_with_runs_nor_with_epochs(
    counts, monkeypatch, tmp_path
):
    winning(monkeypatch, Form(64, step_seconds=1))
    seen = []
    for seeds, epochs in ((4, 5), (32, 5), (32, 40)):
        arms = rx.add_one(stopped=rx.EarlyStopping(patience=50))
        study = tiny.study(arms, seeds=seeds, training=tiny.training(epochs=epochs))
        assert not on_accelerator(study, tmp_path / f"{seeds} {epochs}").failures
        seen.append(counts.copy())
        counts.clear()
    for own in seen:
        assert own["packs"] == 1 and own["compiling"] + own["MainThread"] == 4
        assert own["fetches"] == seen[0]["fetches"] <= 8
        assert own["sends"] <= 8 + 40  # a mask for each epoch that some run chose


def test_arms_share_a_program_that_is_compiled_ahead(counts, monkeypatch, tmp_path):
    arms = rx.add_one(
        dropout=rx.Dropout(0.3),
        l2=rx.L2(0.1),
        decay=rx.WeightDecay(1.0),
        smoothing=rx.LabelSmoothing(),
        stopping=rx.EarlyStopping(patience=0, min_delta=0.1),
        norm=rx.BatchNorm(),
    )
    # Folds differ in their sizes, and still share a pack.
    data = rx.Data.from_arrays(*tiny.blobs(91), folds=3)
    study = tiny.study(arms, data=data, seeds=3, training=tiny.training(batch_size=40, epochs=6))
    expected = tiny.run(study, tmp_path / "in turn", strategy="steps")
    counts.clear()
    winning(monkeypatch, Form(64, step_seconds=1e-4, compile_seconds=1))
    found = on_accelerator(study, tmp_path / "shared")
    assert_alike(found, expected)
    assert list(found.runs.record) == list(expected.runs.record)
    assert counts["packs"] <= 4 and counts["compiling"] > 0
    record = found.record("l2", 0)
    assert record.environment.form == "packs of 64, with other arms"
    assert record.training_seconds is None
    assert set(found.record("baseline", 0).history["penalty"]) == {0}


def test_a_long_run_keeps_its_own_program(monkeypatch, tmp_path):
    winning(monkeypatch, Form(8, step_seconds=10, compile_seconds=1))
    record = on_accelerator(tiny.study(rx.add_one(l2=rx.L2())), tmp_path).record("baseline", 0)
    assert record.environment.form == "packs of 8" and record.training_seconds > 0


def test_times_from_different_forms_are_not_compared(monkeypatch, tmp_path):
    winning(monkeypatch, Form(1, step_seconds=3), Form(8, step_seconds=10))
    arms = rx.add_one(stopping=rx.EarlyStopping(), l2=rx.L2())
    results = on_accelerator(tiny.study(arms), tmp_path)
    assert results.record("l2", 0).environment.form == "packs of 1"
    costs = pd.read_csv(tmp_path / "costs.csv").set_index("arm")
    assert costs.relative_time.isna().tolist() == [False, False, True]
    assert costs.relative_flops["l2"] == 1


def test_the_fastest_form_is_found_once_and_serves_a_rerun(monkeypatch, tmp_path):
    timings = []

    def step_seconds(engine):
        timings.append(original(engine))
        return 1.0 if engine.program.tactics.patches else 100.0

    original = loop.step_seconds
    monkeypatch.setattr(loop, "step_seconds", step_seconds)
    monkeypatch.setattr(forms, "_SIZES", (1, 2))
    data, model = rx.Data("digits", per_class=4), rx.models.CNN(channels=(2,), hidden=4)
    study = tiny.study(data=data, model=model, training=rx.Training(rx.SGD(0.1), 2, 8))
    found = on_accelerator(study, tmp_path / "first")
    assert_alike(found, tiny.run(study, tmp_path / "in turn", strategy="steps"))
    more = on_accelerator(dataclasses.replace(study, seeds=3), tmp_path / "first")
    again = on_accelerator(study, tmp_path / "again", values=tmp_path / "first")
    assert len(timings) == 3 and min(timings) > 0
    for record in (found.record("baseline", 0), more.record("baseline", 2)):
        assert record.environment.form == "packs of 2 by patches"
    assert again.record("baseline", 1).environment.form == "packs of 2 by patches"


def test_a_slow_first_call_is_not_taken_for_every_epoch(monkeypatch, tmp_path):
    winning(monkeypatch, Form(1, step_seconds=1))
    epochs = iter([500.0])
    monkeypatch.setattr(loop, "stopwatch", lambda: lambda: next(epochs, 2.0))
    results = on_accelerator(tiny.study(seeds=1, training=tiny.training(epochs=10)), tmp_path)
    assert results.record("baseline", 0).training_seconds == pytest.approx(20)


def test_a_method_that_cannot_be_packed_is_trained_in_turn(tmp_path):
    class Called(rx.Regularizer):
        def to_log(self, params):
            bias = params["logits"]["bias"][0]
            return {"bias": jax.pure_callback(lambda own: own, bias, bias)}

    results = on_accelerator(tiny.study({"called": Called()}), tmp_path)
    assert not results.failures


def test_an_idle_method_without_a_place_spoils_no_other_arm(monkeypatch, tmp_path):
    winning(monkeypatch, Form(8, step_seconds=1e-4, compile_seconds=1))
    arms = {"baseline": (), "norms": (rx.BatchNorm(), rx.WeightDecay(layers=(), norms=True))}
    assert not on_accelerator(tiny.study(arms, seeds=1), tmp_path).failures


def test_a_pack_that_fails_is_taken_apart(monkeypatch, tmp_path):
    def limited(position, engine, *rest):
        if len(jax.tree.leaves(position.state)[0]) > 1:
            raise RuntimeError("RESOURCE_EXHAUSTED")
        train(position, engine, *rest)

    train = loop.train
    monkeypatch.setattr(loop, "train", limited)
    winning(monkeypatch, Form(8, step_seconds=1))
    assert not on_accelerator(tiny.study(seeds=1), tmp_path).failures


@pytest.mark.parametrize(
    ("seconds", "sizes"),
    [((1, 1.1, 1.2), [64]), ((1, 1.1, 6), [8, 64]), ((3, 9, 80), [1, 8]), ((3, 25, 200), [1])],
)
def test_a_form_is_kept_if_it_saves_more_than_it_takes_to_compile(seconds, sizes):
    timed = [Form(n, False, own, 100) for n, own in zip((1, 8, 64), seconds, strict=True)]
    assert [form.size for form in worthwhile(timed, steps=100)] == sizes


@given(st.integers(1, 300), st.floats(1, 8), st.floats(1, 8))
def test_packs_cover_the_runs_as_cheaply_as_any_others(runs, eight, more):
    timed = [Form(1, False, 1), Form(8, False, eight), Form(64, False, eight * more)]
    packs, least = cover(timed, runs), [0.0]
    for count in range(1, runs + 1):
        least.append(min(least[max(0, count - f.size)] + f.step_seconds for f in timed))
    assert sum(form.size for form in packs[:-1]) < runs <= sum(form.size for form in packs)
    assert sum(form.step_seconds for form in packs) == pytest.approx(least[-1])
