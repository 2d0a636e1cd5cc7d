"""A stored run is reused exactly when its settings, its data and its code are unchanged."""

import dataclasses
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import regulax as rx
from regulax.execution.bytecode import code_digest
from regulax.execution.identity import program_digest
from regulax.study.files import read_study
from regulax.training.blueprint import Blueprint
from regulax.training.program import Program
from regulax.training.state import Values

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
    assert trained(more="l2=rx.L2()") == {"l2"}
    assert len(rx.read(out).runs) == 4 < len(tiny.stamps(out))


@pytest.mark.parametrize(
    "change",
    [
        {"data": tiny.data(label_noise=0.1)},
        {"data": tiny.data(y_test=(tiny.blobs(31)[1] + 1) % 3)},
        {"training": tiny.training(epochs=2)},
        {"training": tiny.training(order="fixed")},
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

        blueprint, leaves = Blueprint.of(tiny.MODEL, tiny.TRAINING, [Deep()], 3, (4,), "float32")
        return program_digest(Program(blueprint, Values.of(0, 9, 1, 1.0, 0.0, 1.0, leaves)))

    assert digest(1) == digest(1) != digest(2)


def loaded(source):
    module = types.ModuleType("scratch")
    exec(source, vars(module))
    return module.root


@pytest.mark.parametrize(
    "source",
    [
        "LIMITS = {'a': [VALUE]}\ndef root(): return LIMITS['a']",
        "def root(x=VALUE): return x",
        "import types\nm = types.ModuleType('m'); m.N = VALUE\n"
        "class root:\n    config = m\n    def f(self): return self.config.N",
        "def make(v): return lambda: v\nroot = make(VALUE)",
        "def root(): return [f(x) for x in ()]\ndef f(x): return root() + VALUE",
        "class Base:\n    limit = VALUE\nclass root(Base): pass",
        "class root:\n    @staticmethod\n    def f(): return VALUE",
        "import functools\n@functools.cache\ndef f(): return VALUE\ndef root(): return f()",
        "import types\nC = types.SimpleNamespace(v=VALUE)\ndef root(): return C.v",
        "import numpy as np\nA = np.zeros(9999); A[5000] = VALUE\ndef root(): return A",
    ],
)
def test_a_digest_of_host_code_follows_what_it_uses(source):
    one, again, two = (code_digest(loaded(source.replace("VALUE", v))) for v in "112")
    assert one == again != two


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
