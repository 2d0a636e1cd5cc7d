import jax
import jax.numpy as jnp
import numpy as np
import tiny
from flax import linen as nn
from hypothesis import given, strategies as st

import regulax as rx
from regulax.data import Part
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.run import Run
from regulax.training.tasks import Classification

MODEL = rx.models.MLP((64, 64), "sigmoid")
IMAGE = np.random.default_rng(0).random((6, 6, 1))
COPIES = np.stack([IMAGE] * 32), np.zeros(32)


class Spy(rx.Regularizer):
    """Keeps the augmented inputs, and which units of each layer were dropped in any example."""

    def init_state(self, params):
        return {"inputs": jnp.zeros((32, 6, 6, 1)), "dropped": jnp.zeros((2, 32, 64), bool)}

    def update_state(self, state, params, batch, output):
        after = [output.activations[f"seen{n}:branch"] == 0 for n in (1, 2)]
        return {"inputs": batch.inputs, "dropped": jnp.stack(after)}


class Watched(rx.models.MLP):
    @nn.compact
    def __call__(self, x):
        x = x.reshape(len(x), -1)
        for n in (1, 2):
            x = rx.site(jax.nn.sigmoid(nn.Dense(64, name=f"dense{n}")(x)), f"dense{n}")
            x = rx.site(x, f"seen{n}", "branch")
        return nn.Dense(self.classes, name="logits")(x)


def spied(*methods, seed=0):
    hand = tiny.Hand(Watched(), [Spy(), *methods], (6, 6, 1), batch=32, seed=seed)
    start, seen = hand.state, []
    for _ in range(2):
        hand.step(*COPIES)
        seen.append(jax.device_get(hand.state.methods["spy"]))
    hand.state = start
    hand.step(*COPIES)
    tiny.assert_close(hand.state.methods["spy"]["inputs"], seen[0]["inputs"], 0)
    assert (hand.state.methods["spy"]["dropped"] == seen[0]["dropped"]).all()
    return jax.tree.map(lambda *steps: np.stack(steps), *seen)


def test_draws_differ_by_example_step_layer_and_seed_and_a_replay_repeats_them():
    runs = [spied(rx.Dropout(), rx.Affine(), seed=seed) for seed in (0, 1)]
    masks = np.stack([run["dropped"] for run in runs]).reshape(-1, 64)
    images = np.stack([run["inputs"] for run in runs]).reshape(-1, 36)
    assert len(np.unique(masks, axis=0)) == 2 * 2 * 2 * 32
    assert len(np.unique(images, axis=0)) == 2 * 2 * 32


def test_switching_a_method_on_changes_no_other_draw():
    both = spied(rx.Affine(), rx.Dropout())
    assert (both["dropped"] == spied(rx.Dropout())["dropped"]).all()
    tiny.assert_close(both["inputs"], spied(rx.Affine())["inputs"], 1e-6)


def test_the_order_of_an_arm_does_not_matter():
    methods = [rx.Cutout(), rx.Flip(), rx.Affine(rotation=5), rx.Affine(shift=0.1), rx.Dropout()]
    first, second = (
        Blueprint.of(MODEL, tiny.TRAINING, order, Classification(3), (6, 6, 1), "float32")
        for order in (methods, methods[::-1])
    )
    assert first == second
    assert first[0].names == ("flip", "affine", "affine#2", "cutout", "dropout")


def batches(order, count, size, epoch):
    blueprint, _ = Blueprint.of(
        MODEL, tiny.training(batch_size=size), [], Classification(3), (1,), "float32"
    )
    part = Part(np.arange(count), np.arange(count) % 3)
    values = RunValues.of(0, count, 2, 1.0, 0.0, 1.0, [])
    return Run(blueprint, values, (), order, 1, 0, part, part, part.rows, None).batches(epoch)


@given(st.integers(20, 90), st.integers(1, 20), st.sampled_from(["reshuffled", "fixed", "sorted"]))
def test_every_epoch_has_every_example(count, size, order):
    first, second = batches(order, count, size, 0), batches(order, count, size, 1)
    assert first.rows.shape == (-(-count // size), size)
    assert sorted(first.rows.flat[:count]) == list(range(count))
    assert (first.rows == second.rows).all() == (order != "reshuffled")
    assert (np.diff(first.labels.flat[:count]) >= 0).all() == (order == "sorted")
