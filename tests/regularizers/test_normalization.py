import jax
import keras
import numpy as np
import pytest
import tiny
from flax import linen as nn

import regulax as rx
from regulax.regularizers.normalization import default_of
from regulax.study.study import Spec

RNG = np.random.default_rng(0)


class Bare(nn.Module):
    """Its logits are its normalized inputs."""

    @nn.compact
    def __call__(self, x):
        x = rx.site(rx.site(x, "first"), "second", "preactivation")
        return x.reshape(len(x), -1)


def statistics(tree):
    return tree["second_preactivation"]["norm"]


def test_a_short_run_evaluates_with_the_mean_of_its_inputs():
    hand = tiny.Hand(Bare(), [rx.BatchNorm()], (3,), batch=32)
    for _ in range(20):
        hand.step(RNG.normal(10, 1, (32, 3)), np.zeros(32))
    tiny.assert_close(statistics(hand.state.batch_stats)["mean"], np.full(3, 10), 0.25)


def test_a_long_run_has_the_stated_momentum():
    hand = tiny.Hand(Bare(), [rx.BatchNorm(momentum=0.5)], (3,))
    for level in [0] * 10 + [8]:
        hand.step(np.full((8, 3), level), np.zeros(8))
    assert statistics(hand.state.batch_stats)["mean"][0] == 4


def test_large_inputs_keep_their_variance():
    hand = tiny.Hand(Bare(), [rx.BatchNorm()], (3,), batch=2)
    hand.step([[10_000] * 3, [10_002] * 3], [0, 1])
    assert statistics(hand.state.batch_stats)["var"][0] == 1


def test_statistics_are_those_of_training_unless_taken_anew():
    x, labels = RNG.normal(2, 1, (8, 512, 3)), np.zeros((8, 512))
    methods = [rx.Dropout(0.5), rx.BatchNorm(), rx.ReestimateStatistics()]
    hand = tiny.Hand(Bare(), methods, (3,), batch=512)
    for batch in zip(x, labels, strict=True):
        hand.step(*batch)
    # Dropout at 0.5 doubles the second moment, which is 5.
    tiny.assert_close(statistics(hand.state.batch_stats)["var"], np.full(3, 6), 0.6)
    anew = statistics(hand.weights(x, labels).batch_stats)
    tiny.assert_close((anew["mean"], anew["var"]), (x.mean((0, 1)), x.var(1).mean(0)))


def test_ghost_batch_norm_is_batch_norm_on_each_slice():
    x, labels = RNG.normal(size=(8, 3)), np.arange(8) % 3
    ghost = tiny.Hand(Bare(), [rx.GhostBatchNorm(size=4)], (3,))
    ghost.step(x, labels)
    halves = [tiny.Hand(Bare(), [rx.BatchNorm()], (3,), batch=4) for _ in range(2)]
    for half, rows in zip(halves, (slice(4), slice(4, 8)), strict=True):
        half.step(x[rows], labels[rows])
    tiny.assert_close(
        ghost.params, jax.tree.map(lambda a, b: (a + b) / 2, *(h.params for h in halves))
    )
    tiny.assert_close(statistics(ghost.state.batch_stats)["var"], x.var(0))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (rx.LayerNorm(), keras.layers.LayerNormalization()),
        (rx.GroupNorm(groups=3), keras.layers.GroupNormalization(3)),
        (rx.GroupNorm(groups=5), keras.layers.GroupNormalization(4)),
    ],
)
def test_layer_and_group_norm_match_keras(ours, theirs):
    x = np.float32(RNG.normal(3, 2, (4, 2, 2, 12)))
    found = tiny.Hand(Bare(), [ours], (2, 2, 12), classes=48).logits(x)
    tiny.assert_close(found, np.reshape(theirs(x), (4, -1)), 1e-4)


def test_an_arm_replaces_or_removes_an_architectures_normalization():
    study = tiny.study(model=rx.models.ResNet20())

    def methods(*own):
        return Spec.of(study.settings[0], study.training, rx.Arm(own)).methods

    assert methods(rx.L2()) == (rx.L2(), default_of(study.model))
    assert methods(rx.GroupNorm()) == (rx.GroupNorm(),)
    assert methods(rx.NoNormalization()) == (rx.NoNormalization(),)
    assert list(tiny.Hand(tiny.MODEL, [rx.NoNormalization()], (4,)).params) == ["dense1", "logits"]
