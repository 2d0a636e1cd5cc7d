"""A stored run is reused exactly when its settings, its data and its code are unchanged."""

import dataclasses
import shutil
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import regulax as rx
from regulax.data import Part, load
from regulax.execution.identity import engine_files, examples_digest, source_digest, trace_digest
from regulax.execution.sources import PACKAGE
from regulax.study.files import read_study
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.program import Program
from regulax.training.tasks import Classification

METHODS = """
import numpy as np
import helper

TABLE = np.linspace(0, 1, 5000, dtype="float32")
TABLE[2500] = 0.5

class Shrink(rx.Regularizer):
    def penalty(self, params):
        w = params["logits"]["kernel"]
        return helper.size(w) + (w[0, 0] ** 2 * TABLE).mean()

class Halt(rx.Regularizer):
    def stopping(self, history):
        return rx.Decision(len(history["epoch"]) >= helper.LIMIT, True)
"""
HELPER = "LIMIT = 2\ndef size(w):\n    return 0.01 * (w**4).sum()\n"


def test_only_what_an_edit_touches_is_trained_again(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    # Python trusts cached bytecode by size and whole seconds, and these edits are quicker.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    out = tmp_path / "out"

    def trained(methods=METHODS, helper=HELPER, more=""):
        (tmp_path / "helper.py").write_text(helper)
        sys.modules.pop("helper", None)
        arms = f"rx.add_one(shrink=Shrink(), halt=Halt(), {more})"
        study = read_study(tiny.study_file(tmp_path, arms, methods))
        before = tiny.stamps(out)
        runs = tiny.run(dataclasses.replace(study, seeds=1), out, progress=True).runs
        new = {name[:-5] for name, stamp in tiny.stamps(out).items() if before.get(name) != stamp}
        return set(runs.arm[runs.record.isin(new)])

    assert trained() == {"baseline", "shrink", "halt"}
    commented = METHODS.replace("history):", 'history):\n        """Why."""\n        # How.')
    assert trained("# A remark.\n" + commented, "\n\n" + HELPER) == set()
    assert trained(helper=HELPER.replace("**4", "**2")) == {"shrink"}
    assert "because the code of the model, a method or a measure changed" in capsys.readouterr().err
    assert trained(METHODS.replace("= 0.5", "= 0.6")) == {"shrink"}
    assert trained(helper=HELPER.replace("= 2", "= 1")) == {"halt"}
    assert trained() == set(), "undoing an edit finds the earlier runs"
    assert trained(more="l2=rx.L2()") == {"l2"}
    assert len(rx.read(out).runs) == 4 < len(tiny.stamps(out))


@pytest.mark.parametrize(
    "change",
    [
        {"data": tiny.data(label_noise=0.1)},
        {"training": tiny.training(epochs=2)},
        {"training": tiny.training(order="fixed")},
        {"training": tiny.training(evaluate_every=2)},
        {"training": tiny.training(train_sample=5)},
        {"training": tiny.training(standardize="none")},
        {"training": tiny.training(optimizer=rx.Adam(0.021))},
        {"model": rx.models.MLP((8,), "tanh")},
        {"arms": {"baseline": rx.EarlyStopping(min_delta=1)}},
        {"refit": True},
        {"measures": {"size": lambda model: model.inputs.sum()}},
    ],
)
def test_another_setting_is_another_run(change, tmp_path_factory):
    out = tmp_path_factory.getbasetemp() / "settings"
    first = tiny.run(tiny.study(seeds=1), out).runs.record[0]
    assert tiny.run(tiny.study(seeds=1, **change), out).runs.record[0] != first


def test_other_validation_examples_are_another_run(tmp_path):
    def run(seed):
        x, y = tiny.blobs(30, seed=seed)
        study = tiny.study(data=tiny.data(x_validation=x, y_validation=y), seeds=1)
        return tiny.run(study, tmp_path).record("baseline", 0)

    first, other = run(2), run(3)
    assert first.id != other.id and first.validation.loss != other.validation.loss


def test_groups_are_a_part_of_what_examples_are_and_their_names_are_not():
    def digest(groups):
        dataset = load(rx.Data.from_arrays(*tiny.blobs(), groups=groups))
        return examples_digest(dataset, Part(np.arange(90), np.arange(90) % 3))

    pairs = np.arange(90) // 2
    assert digest(pairs) == digest(50 - pairs) != digest(np.arange(90) // 3)


def test_a_renamed_measure_or_class_is_not_shown_under_its_old_name(tmp_path):
    x, labels = tiny.blobs()
    for measure, classes in (("a", "pqr"), ("b", "pqr"), ("b", "xyz")):
        data = rx.Data.from_arrays(x, [classes[label] for label in labels])
        study = tiny.study(data=data, measures={measure: lambda m: m.inputs.sum()}, seeds=1)
        assert list(tiny.run(study, tmp_path, keep="best").record("baseline", 0).measures) == [
            measure
        ]
        assert rx.load(tmp_path).classes == tuple(classes)


def test_identical_arms_and_other_strategies_share_runs(tmp_path):
    study = tiny.study({"a": rx.L2(0.001), "b": rx.L2()})
    tiny.run(study, tmp_path)
    before = tiny.stamps(tmp_path)
    assert len(tiny.run(study, tmp_path, strategy="pack").runs) == 4
    assert tiny.stamps(tmp_path) == before and len(before) == 2


def test_a_truncated_record_is_trained_again(tmp_path):
    first = tiny.outcomes(tiny.run(tiny.study(), tmp_path))
    victim = next(tmp_path.glob("records/*.json"))
    victim.write_bytes(victim.read_bytes()[:200])
    assert not rx.read(tmp_path).finished
    assert tiny.outcomes(tiny.run(tiny.study(), tmp_path)) == first


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_a_large_constant_counts_wherever_it_is_used(kind):
    def digest(value):
        table, key = kind(np.r_[np.zeros(3000), value, np.zeros(3000)]), jax.random.key(0)

        class Deep(rx.Regularizer):
            def penalty(self, params):
                inner = jax.jit(lambda w: (w * table).sum() + jax.random.uniform(key))
                return jax.lax.map(inner, params["logits"]["bias"]).sum()

        blueprint, leaves = Blueprint.of(
            tiny.MODEL, tiny.TRAINING, [Deep()], Classification(3), (4,), "float32"
        )
        return trace_digest(
            Program(blueprint, RunValues.of(0, 9, 1, 1.0, 0.0, 1.0, leaves)).calls()
        )

    assert digest(1) == digest(1) != digest(2)


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        *((file, True) for file in ("devices/engine.py", "devices/mesh.py", "training/run.py")),
        *((file, True) for file in ("execution/scoring.py", "streams.py", "models/layers.py")),
        *((file, False) for file in ("regularizers/dropout.py", "report/verdict.py")),
    ],
)
def test_an_edit_to_the_engine_changes_every_run(file, counts, tmp_path):
    shutil.copytree(
        PACKAGE, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__")
    )
    text = (copy / file).read_bytes()
    (copy / file).write_bytes(text.replace(b"\n", b"\r\n"))
    assert source_digest(engine_files(copy)) == source_digest(engine_files())
    (copy / file).write_bytes(text + b"x = 1\n")
    assert (source_digest(engine_files(copy)) != source_digest(engine_files())) == counts


def halting(last):
    class Halt(rx.Regularizer):
        def stopping(self, history):
            return rx.Decision(len(history["epoch"]) >= last, True)

    return Halt()


class Until(rx.Regularizer):
    done: object = None

    def stopping(self, history):
        return rx.Decision(self.done(history), True)


@pytest.mark.parametrize("rule", [halting, lambda n: Until(lambda h: len(h["epoch"]) >= n)])
def test_rules_that_are_written_alike_get_their_own_runs_in_any_order(rule, tmp_path):
    for lasts in ((1, 2), (2, 1), (3,), (2,)):
        study = tiny.study({f"arm {last}": rule(last) for last in lasts}, seeds=1)
        assert tuple(tiny.run(study, tmp_path).runs.epochs_trained) == lasts


def test_code_that_a_trace_only_calls_is_never_mistaken_for_another(tmp_path):
    def scaling(factor):
        class OnHost(rx.Regularizer):
            def on_batch(self, batch):
                x = batch.inputs
                return batch._replace(
                    inputs=jax.pure_callback(lambda x: factor * np.array(x), x, x)
                )

        return OnHost()

    study = tiny.study(rx.add_one(same=scaling(1), blind=scaling(0)), seeds=1)
    runs = tiny.run(study, tmp_path).runs
    plain, same, blind = runs.test_loss
    assert list(runs.error) == [""] * 3
    assert plain == pytest.approx(same, rel=1e-4) != blind


def test_a_quick_trial_keeps_the_finished_table(tmp_path, capsys):
    study = tiny.study(rx.add_one(a=rx.L1(), b=rx.L2()))
    tiny.run(study.only(["a"]), tmp_path)
    tiny.run(study, tmp_path)
    table = (tmp_path / "table.md").read_bytes()
    assert not (tmp_path / "earlier").exists()
    tiny.run(study.only(["b"]), tmp_path, progress=True)
    assert (tmp_path / "earlier/1/table.md").read_bytes() == table
    assert "This replaces the table" in capsys.readouterr().err


def test_debugging_nans_trains_a_diverged_run_again(tmp_path):
    class Wild(rx.Regularizer):
        def penalty(self, params):
            return jax.numpy.log(-abs(params["logits"]["kernel"]).sum())

    study = tiny.study({"wild": Wild()}, seeds=1)
    assert tiny.run(study, tmp_path).record("wild", 0).status == "diverged"
    with jax.debug_nans():
        record = tiny.run(study, tmp_path).record("wild", 0)
    assert "invalid value (nan) encountered in log" in record.error
    assert tiny.run(study, tmp_path).record("wild", 0).status == "diverged"
