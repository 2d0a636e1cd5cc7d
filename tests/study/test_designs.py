import pytest
import tiny

import regulax as rx
from regulax.study.automatic import ablation
from regulax.study.study import Spec

DROPOUT, FLIP, L2 = rx.Dropout(), rx.Flip(), rx.L2()


def methods(arms):
    return [(name, set(arm.regularizers)) for name, arm in arms.items()]


def test_add_one():
    assert methods(rx.add_one(base=L2, dropout=DROPOUT, flip=FLIP)) == [
        ("baseline", {L2}),
        ("dropout", {L2, DROPOUT}),
        ("flip", {L2, FLIP}),
    ]


def test_leave_one_out():
    assert methods(rx.leave_one_out(base=(L2,), dropout=DROPOUT, flip=FLIP)) == [
        ("all", {L2, DROPOUT, FLIP}),
        ("no_dropout", {L2, FLIP}),
        ("no_flip", {L2, DROPOUT}),
    ]


def test_factorial():
    arms = rx.factorial(dropout=DROPOUT, flip=FLIP)
    assert list(arms) == ["baseline", "dropout", "flip", "dropout+flip"]
    assert arms["dropout+flip"].regularizers == (DROPOUT, FLIP)
    assert arms["flip"].levels == {"dropout": False, "flip": True}


def test_a_sweep_can_change_anything_of_an_arm():
    def make(rate, width):
        return rx.Arm(model={"hidden": (width,)}, training={"optimizer": {"learning_rate": rate}})

    study = tiny.study(rx.sweep(make, base=L2, rate=[0.1, 0.2], width=[4, 5]))
    spec = Spec.of(study.settings[0], study.training, study.rows["rate=0.2 width=4"])
    assert (spec.model.hidden, spec.training.optimizer) == ((4,), rx.Adam(0.2))
    assert (spec.regularizers, spec.training.epochs) == ((L2,), tiny.TRAINING.epochs)


def test_combined_arms_keep_each_others_nested_changes():
    base, own = (
        rx.Arm(training={"optimizer": f}) for f in ({"learning_rate": 0.3}, {"beta1": 0.5})
    )
    study = tiny.study(rx.add_one(base=base, own=own))
    spec = Spec.of(study.settings[0], study.training, study.rows["own"])
    assert spec.training.optimizer == rx.Adam(0.3, beta1=0.5)


def test_ablate_avoids_comparisons_that_mislead():
    assert "early_stopping" not in ablation(rx.Data("moons"), refit=True).arms
    assert ablation(rx.Data("moons"), methods=["swa"]).training.optimizer.schedule == rx.Constant()
    with pytest.raises(rx.InputError, match="has BatchNorm already"):
        ablation(rx.Data("digits"), methods=["batch_norm"], model="resnet20")


def test_mappings_give_a_setting_for_each_pair():
    study = tiny.study(data={"a": "moons", "b": "circles"}, model={"m": tiny.MODEL})
    assert [setting.name for setting in study.settings] == ["a/m", "b/m"]


def test_epochs_reach_arms_with_their_own_training():
    study = tiny.study({"a": (), "b": rx.Arm(training=rx.Training(epochs=99))}).with_epochs(2)
    assert study.training.epochs == study.rows["b"].training.epochs == 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rx.add_one(dropout=rx.Dropout), r"write Dropout\(\)"),
        (lambda: rx.add_one(baseline=DROPOUT), "Two arms"),
        (lambda: rx.factorial(**{f"m{n}": L2 for n in range(40)}), "limit is 1,024"),
        (lambda: tiny.study(seeds=0), "at least 1"),
        (lambda: tiny.study(seeds=[1, 1]), "different"),
        (lambda: tiny.study(seeds=10**12), "limited to 20,000"),
        (lambda: tiny.study(model=rx.models.MLP), "instance"),
        (lambda: tiny.study().only(["basline"]), "Did you mean 'baseline'"),
        (lambda: rx.estimate(tiny.study(rx.add_one(a=L2, b=FLIP), seeds=7000)), "21,000 runs"),
    ],
)
def test_bad_studies_are_refused(build, message):
    with pytest.raises(rx.InputError, match=message):
        build()


def test_ablate_fits_model_and_methods_to_the_data():
    images, features = ablation(rx.Data("digits")), ablation(rx.Data("moons"))
    assert (type(images.model), type(features.model)) == (rx.models.CNN, rx.models.MLP)
    assert "flip" in images.arms and "flip" not in features.arms
    assert len(images.arms) == len(features.arms) == 9
    assert images.recipe and isinstance(images.training.optimizer.learning_rate, rx.LogUniform)


def test_ablate_adds_what_a_method_builds_on():
    alone = ablation(rx.Data("moons"), methods=["mc_dropout"], trials=0)
    assert methods(alone.arms) == [
        ("baseline", {DROPOUT}),
        ("mc_dropout", {DROPOUT, rx.MCDropout()}),
    ]
    both = ablation(rx.Data("moons"), methods=["dropout", "mc_dropout"], trials=0)
    assert list(both.arms) == ["baseline", "dropout", "dropout+mc_dropout"]
