"""A rerun need not trace what only regulax's own code computes."""

import dataclasses

import optax
import pytest
import tiny

import regulax as rx
from regulax.execution import identity, pool, traces
from regulax.execution.identity import description
from regulax.execution.worker import Worker
from regulax.training.blueprint import Blueprint
from regulax.training.tasks import Classification


def users_method():
    """A local class travels to a worker whole."""

    class Mine(rx.L2):
        pass

    return Mine


Mine = users_method()


def described(model=tiny.MODEL, methods=(), **training):
    how = tiny.training(**training)
    return description(Blueprint.of(model, how, methods, Classification(3), (4,), "f4")[0])


def test_a_description_tells_programs_apart_and_stands_for_no_users_code():
    different = [
        described(),
        described(rx.models.MLP((8,), "tanh")),
        described(methods=[rx.Dropout()]),
        described(methods=[rx.Dropout(0.5)]),
        described(methods=[rx.Dropout(sites="dense1")]),
        described(methods=[rx.GaussianDropout()]),
        described(optimizer=rx.Adam(schedule=rx.WarmupCosine())),
        described(accumulate=2),
    ]
    assert all(different) and len({*map(repr, different)}) == len(different)
    assert described(methods=[rx.Dropout(0.2)]) == different[3]
    assert described(methods=[Mine()]) is described(optimizer=rx.Optax(make=optax.lion)) is None


@pytest.mark.slow
def test_a_rerun_traces_only_what_may_have_changed(tmp_path, monkeypatch):
    def traced(study):
        examined.clear()
        assert tiny.run(study, tmp_path, workers=1).finished
        return {type(method) for run in examined for method in run.regularizers}

    def spy(self, setup, call):
        examined.extend(call.pack if call.method is Worker.examine else ())
        return submit(self, setup, call)

    examined, submit = [], pool._Process.submit
    monkeypatch.setattr(pool._Process, "submit", spy)
    own = tiny.study(rx.add_one(l1=rx.L1()))
    mixed = dataclasses.replace(own, arms=rx.add_one(l1=rx.L1(), mine=Mine()))
    assert traced(mixed) == {rx.L1, Mine}
    stamps = tiny.stamps(tmp_path)
    assert traced(mixed) == {Mine}
    with monkeypatch.context() as patch:
        patch.delattr(pool._Process, "start")
        assert not traced(own) and tiny.stamps(tmp_path) == stamps
    # A worker that never traced a program still trains it.
    assert not traced(dataclasses.replace(own, seeds=3))
    monkeypatch.setattr(traces, "unchanged_source", lambda: "after an edit to a method")
    assert traced(own) == {rx.L1}


def test_an_edit_since_the_import_leaves_no_source_to_go_by(monkeypatch):
    assert identity.unchanged_source()
    monkeypatch.setattr(identity, "_STAMPS", {})
    assert not identity.unchanged_source()
