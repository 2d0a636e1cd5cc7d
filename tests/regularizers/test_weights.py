"""Methods on weights, on gradients and on activations, against their formulas."""

import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
import pytest
import tiny
from scipy.stats import entropy

import regulax as rx

X, LABELS = tiny.blobs(8)
PARAMS = {
    "a": {"kernel": jnp.full((2, 2), -2.0), "bias": jnp.ones(2)},
    "b": {"kernel": jnp.ones((2, 1)), "bias": jnp.ones(1)},
    "norm": {"scale": jnp.ones(5), "bias": jnp.ones(5)},
}


def hand(*methods, **options):
    return tiny.Hand(tiny.MODEL, methods, (4,), **options)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (rx.L2(0.5), 9),
        (rx.L2(1, layers="a"), 16),
        (rx.L2(1, layers="a", biases=True), 18),
        (rx.L2(1, biases=True, norms=True), 31),
        (rx.L1(0.5), 5),
    ],
)
def test_penalties(method, expected):
    assert method.penalty(PARAMS) == expected


def test_l1_leaves_a_zero_weight_at_zero():
    assert not jax.grad(rx.L1().penalty)({"a": {"kernel": jnp.zeros((2, 2))}})["a"]["kernel"].any()


class NoGradient(rx.Regularizer):
    def objective(self, forward, params, batch):
        return jax.lax.stop_gradient(forward(params, batch))


@pytest.mark.parametrize("optimizer", [rx.SGD(0.1, 0.9), rx.Adam(0.1)])
@pytest.mark.parametrize("method", [rx.WeightDecay(0.01), rx.L2(0.005)])
def test_decay_shrinks_only_kernels_and_under_adam_is_not_l2(optimizer, method):
    run = hand(method, NoGradient(), rx.BatchNorm(), optimizer=optimizer)
    run.state = run.state._replace(params=jax.tree.map(jnp.ones_like, run.state.params))
    run.step(X, LABELS)
    coupled = isinstance(optimizer, rx.Adam) and isinstance(method, rx.L2)
    for path, value in jax.tree.leaves_with_path(run.params):
        kernel = 0.9 if coupled else 0.999
        assert value.ravel() == pytest.approx(kernel if path[-1].key == "kernel" else 1, abs=5e-5)


def test_adam_with_decay_matches_adamw_under_a_schedule():
    run = hand(
        rx.WeightDecay(0.5), optimizer=rx.Adam(0.01, epsilon=1e-12, schedule=rx.InverseTime(1.0))
    )
    params, model = run.params, tiny.MODEL.clone(classes=3)
    mask = jax.tree.map(lambda w: w.ndim > 1, params)
    adamw = optax.adamw(lambda step: 0.01 / (1 + step), eps=1e-12, weight_decay=0.5, mask=mask)
    state = adamw.init(params)
    for _ in range(3):
        run.step(X, LABELS)
        updates, state = adamw.update(jax.grad(_loss)(params, model), state, params)
        params = optax.apply_updates(params, updates)
    tiny.assert_close(run.params, params)


def _loss(params, model):
    logits = model.apply({"params": params}, X)
    return optax.softmax_cross_entropy_with_integer_labels(logits, LABELS).mean()


def test_max_norm_matches_keras():
    kernel = np.float32(np.random.default_rng(0).normal(size=(3, 3, 2, 6)))
    found = rx.MaxNorm(4.0).on_update({"a": {"kernel": kernel, "bias": np.full(6, 9.0)}})["a"]
    tiny.assert_close(found["kernel"], keras.constraints.MaxNorm(4.0, axis=[0, 1, 2])(kernel))
    assert (found["bias"] == 9).all() and 0 < (found["kernel"] == kernel).mean() < 1


def test_sam_steps_along_the_gradient_at_the_worst_neighbour():
    run, model = hand(rx.SAM(0.5)), tiny.MODEL.clone(classes=3)
    start = run.params
    first = jax.grad(_loss)(start, model)
    worst = jax.tree.map(lambda w, g: w + 0.5 * g / optax.tree.norm(first), start, first)
    assert run.step(X, LABELS).objective == pytest.approx(_loss(start, model))
    tiny.assert_close(run.params, optax.tree.add_scale(start, -0.1, jax.grad(_loss)(worst, model)))


def test_sam_updates_batch_statistics_once():
    plain, sharp = hand(rx.BatchNorm()), hand(rx.BatchNorm(), rx.SAM(0.5))
    plain.step(X, LABELS), sharp.step(X, LABELS)
    tiny.assert_close(plain.state.batch_stats, sharp.state.batch_stats)


@pytest.mark.parametrize(
    ("method", "shares"),
    [(rx.EMA(0.8), 0.8 ** np.arange(10)[::-1]), (rx.SWA(0.6), [0] * 6 + [1] * 4)],
)
def test_averages_and_their_batch_statistics(method, shares):
    run, kernels = hand(method, rx.BatchNorm()), []
    for _ in range(10):
        run.step(X, LABELS)
        kernels.append(run.params["dense1"]["kernel"])
    params, statistics = run.weights(np.stack([X] * 8), np.stack([LABELS] * 8))
    average = np.average(kernels, axis=0, weights=shares)
    tiny.assert_close(params["dense1"]["kernel"], average)
    tiny.assert_close(statistics["dense1_preactivation"]["norm"]["var"], (X @ average).var(0))


def test_kl_sparsity_is_logged_as_a_penalty():
    run = tiny.Hand(rx.models.MLP((8,), "sigmoid"), [rx.KLSparsity(0.5, 0.2, squash=False)], (4,))
    activity = np.asarray(jax.nn.sigmoid(X @ run.params["dense1"]["kernel"])).mean(0)
    expected = 0.5 * sum(entropy([0.2, 0.8], [mean, 1 - mean]) for mean in activity)
    assert run.step(X, LABELS).penalty == pytest.approx(expected, rel=1e-5)


def test_label_smoothing_matches_keras():
    run = hand(rx.LabelSmoothing(0.2))
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    expected = float(loss(np.eye(3)[LABELS], run.logits(X)))
    assert run.step(X, LABELS).objective == pytest.approx(expected, rel=1e-5)
