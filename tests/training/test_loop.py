"""The "Training" and "Measuring" faults that code of this kind usually has, through `rx.run`."""

import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from flax import linen as nn

import regulax as rx

pytestmark = pytest.mark.usefixtures("no_figures")
FROZEN = tiny.training(optimizer=rx.SGD(0.0))


class Given(nn.Module):
    """Its logits are its first two features."""

    @nn.compact
    def __call__(self, x):
        return x[:, :2] + 0 * self.param("unused", nn.initializers.zeros, ())


class Scripted(rx.EarlyStopping):
    losses: tuple[int, ...] = ()

    def stopping(self, history):
        return super().stopping(history | {self.monitor: self.losses[: len(history["epoch"])]})


@pytest.mark.parametrize(("losses", "best"), [((3, 1, 2), 2), ((1, 2, 3), 1)])
def test_the_best_parameters_and_statistics_are_tested_though_the_stop_never_fired(
    losses, best, tmp_path
):
    stopped = (rx.BatchNorm(), Scripted(patience=5, losses=losses))
    arms = {"stopped": stopped, "short": rx.Arm(rx.BatchNorm(), training={"epochs": best})}
    results = tiny.run(tiny.study(arms, seeds=1), tmp_path)
    stopped, short = results.record("stopped", 0), results.record("short", 0)
    assert (stopped.epochs_trained, stopped.chosen_epoch) == (3, best)
    assert stopped.test == short.test
    assert stopped.validation.loss == stopped.history["validation_loss"][best - 1]


def test_a_last_batch_is_neither_dropped_nor_overweighted(tmp_path):
    labels = np.array([0, 1, 0, 1, 0])
    x = np.array([[50, 0, 0], [0, 50, 1], [50, 0, 2], [0, 50, 3], [0, 10, 4.0]])
    data = rx.Data.from_arrays(x, labels, x_test=x + 1, y_test=labels, validation=0)
    how = tiny.training(batch_size=4, epochs=4, standardize="none")
    record = tiny.run(tiny.study(data=data, model=Given(), training=how), tmp_path).record(
        "baseline", 0
    )
    losses = [record.train.loss, record.test.loss, *record.history["train_loss"]]
    assert losses + record.history["objective"] == pytest.approx([2] * 10, abs=1e-4)
    assert record.test.accuracy == 4 / 5


def test_fewer_examples_than_one_batch_still_train(tmp_path):
    study = tiny.study(
        data=tiny.data(per_class=5), training=tiny.training(batch_size=500, epochs=40)
    )
    record = tiny.run(study, tmp_path).record("baseline", 0)
    assert sum(record.train.class_counts) == 12 and record.train.accuracy == 1


def test_reported_metrics_ignore_penalties_smoothing_noise_and_augmentation(tmp_path):
    arms = rx.add_one(
        l2=rx.L2(1.0), soft=(rx.LabelSmoothing(), rx.Dropout(), rx.Flip(), rx.Affine())
    )
    study = tiny.study(arms, data=rx.Data("digits", per_class=10), training=FROZEN, seeds=1)
    results = tiny.run(study, tmp_path)
    plain, l2, soft = (results.record(arm, 0) for arm in arms)
    for record in (l2, soft):
        assert (record.train, record.validation, record.test) == (
            plain.train,
            plain.validation,
            plain.test,
        )
        assert record.history["train_loss"] == plain.history["train_loss"]
        assert record.history["objective"] != plain.history["objective"]
    assert plain.history["penalty"] == [0] * 3 and l2.history["penalty"][0] > 1
    assert np.subtract(l2.history["objective"], l2.history["penalty"]) == pytest.approx(
        plain.history["objective"], rel=1e-5
    )


def test_standardization_is_fitted_on_training_data_alone(tmp_path):
    labels = np.arange(10) % 2
    black, white = np.zeros((10, 2, 2), "uint8"), np.full((10, 2, 2), 255, "uint8")
    others = {"x_validation": white, "y_validation": labels, "x_test": white // 2, "y_test": labels}
    measures = {"seen": lambda model: model.activations(model.inputs)["input"].mean()}
    study = tiny.study(
        data=rx.Data.from_arrays(black, labels, **others), measures=measures, seeds=1
    )
    record = tiny.run(study, tmp_path).record("baseline", 0)
    assert record.status == "ok" and record.measures["seen"] == 1


def test_each_feature_is_centred_and_scaled():
    x, labels = tiny.blobs(16, features=2, classes=2)
    x = x * [3, 0.5] + [10, -4]
    steps = rx.Steps(Given(), [], x, labels)
    tiny.assert_close(steps.logits(steps.weights(steps.init()), x), (x - x.mean(0)) / x.std(0))


def test_an_infinite_logit_leaves_no_score_though_training_went_well(tmp_path):
    class Bottomless(rx.Regularizer):
        def predict(self, model, inputs):
            return model(inputs).at[:, 2].add(jnp.where(inputs[:, 0] > 99, -jnp.inf, 0))

    x, labels = tiny.blobs(31, seed=1)
    x[0, 0] = 100  # of class 0, so that its loss is finite
    study = tiny.study({"a": Bottomless()}, data=tiny.data(x_test=x, y_test=labels), seeds=1)
    record = tiny.run(study, tmp_path).record("a", 0)
    assert (record.status, record.error) == (
        "diverged",
        "accuracy is not finite on the test examples",
    )


def test_history_and_measures_follow_the_evaluations(tmp_path):
    measures = {
        "size": rx.Measure(lambda m: jnp.abs(m.params["dense1"]["kernel"]).sum(), every_epoch=True),
        "final": lambda m: {"right": (m.predict(m.inputs).argmax(1) == m.labels).mean()},
    }
    study = tiny.study(
        training=tiny.training(epochs=5, evaluate_every=2), measures=measures, seeds=1
    )
    record = tiny.run(study, tmp_path).record("baseline", 0)
    assert record.history["epoch"] == [2, 4, 5] and len(set(record.measures["size"])) == 3
    assert record.measures["final/right"] == pytest.approx(record.validation.accuracy, abs=1e-6)
    assert min(record.history["gradient_norm"]) > 0


def test_the_gradient_norm_is_the_length_of_an_sgd_step():
    hand = tiny.Hand(tiny.MODEL, [rx.L2(0.1)], (4,), optimizer=rx.SGD(1.0))
    before = hand.params
    log = hand.step(*tiny.blobs(8))
    moves = [np.ravel(hand.params[n][k] - before[n][k]) for n in before for k in before[n]]
    assert log.gradient_norm == pytest.approx(np.linalg.norm(np.concatenate(moves)), rel=1e-5)


def test_bfloat16_computes_with_float32_parameters(tmp_path):
    methods = (rx.BatchNorm(), rx.Dropout(0.1))
    arms = {"full": methods, "half": rx.Arm(methods, training={"precision": "bfloat16"})}
    results = tiny.run(tiny.study(arms, seeds=1), tmp_path, keep="best")
    full, half = results.record("full", 0), results.record("half", 0)
    assert half.environment.precision == "bfloat16"
    assert 0 < abs(half.test.loss - full.test.loss) < 0.03
    assert rx.load(tmp_path, "half").weights.params["dense1"]["kernel"].dtype == np.float32


class Own(nn.Module):
    """A user's module with no sites, and layers that need the mode."""

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(nn.Dense(8)(x))
        return nn.Dense(3)(nn.Dropout(0.1, deterministic=not train)(nn.relu(x)))


def test_a_users_module_and_an_optax_optimizer_work_unchanged(tmp_path):
    import optax

    how = tiny.training(optimizer=rx.Optax(0.02, optax.rmsprop, {"decay": 0.8}), epochs=6)
    study = tiny.study(
        {"a": (rx.L2(layers="Dense_0"), rx.Mixup())}, model=Own(), training=how, seeds=1
    )
    assert tiny.run(study, tmp_path).table.test_accuracy[0] > 0.6
