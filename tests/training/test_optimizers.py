import functools

import jax.numpy as jnp
import keras
import numpy as np
import optax
import pytest
import tiny

import regulax as rx

STEPS = np.arange(100)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (rx.Constant(), np.ones(100)),
        (rx.InverseTime(0.1), 1 / (1 + 0.1 * STEPS)),
        (rx.StepDecay((2, 7), 0.2), np.repeat([1, 0.2, 0.04], [20, 50, 30])),
        (rx.Exponential(0.9), 0.9 ** (STEPS // 10)),
        (rx.WarmupCosine(0.1, 0.2), optax.warmup_cosine_decay_schedule(0, 1, 10, 100, 0.2)(STEPS)),
        (rx.WarmupCosine(0), optax.cosine_decay_schedule(1, 100)(STEPS)),
    ],
)
def test_schedules(schedule, expected):
    found = [schedule.factor(step, step // 10, 100) for step in jnp.arange(100)]
    tiny.assert_close(np.array(found), expected)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (rx.Adam(0.01), lambda: keras.optimizers.Adam(0.01)),
        (rx.SGD(0.1, 0.9), lambda: keras.optimizers.SGD(0.1, 0.9)),
        (rx.SGD(0.1, 0.9, nesterov=True), lambda: keras.optimizers.SGD(0.1, 0.9, nesterov=True)),
    ],
)
def test_optimizers_match_keras(ours, theirs):
    # The small gradients are where the place of Adam's epsilon shows.
    gradients = np.float32(np.random.default_rng(0).normal(size=(10, 3)) * [1, 1e-4, 1e-7])
    variable, optimizer = keras.Variable(np.zeros(3, "float32")), theirs()
    chain, weights = ours.build(ours.learning_rate), jnp.zeros(3)
    state = chain.init(weights)
    for gradient in gradients:
        optimizer.apply([gradient], [variable])
        update, state = chain.update(gradient, state, weights)
        weights += update
    np.testing.assert_allclose(weights, variable.numpy(), rtol=2e-4)


@pytest.mark.parametrize("make", [optax.adamw, optax.lion])
def test_an_optax_optimizer_brings_no_hidden_decay(make):
    chain, weights = rx.Optax(0.1, make).build(0.1), jnp.ones(2)
    assert not chain.update(jnp.zeros(2), chain.init(weights), weights)[0].any()


def test_a_decay_that_was_named_stays():
    chain = rx.Optax(0.1, functools.partial(optax.adamw, weight_decay=0.5)).build(0.1)
    assert chain.update(jnp.zeros(1), chain.init(jnp.ones(1)), jnp.ones(1))[0] == pytest.approx(
        -0.05
    )
