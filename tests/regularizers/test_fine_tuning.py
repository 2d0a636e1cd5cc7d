"""Methods for fine-tuning, against their formulas."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from flax import nnx

import regulax as rx
from regulax.models.adapters import as_linen

X, LABELS = tiny.blobs(8)
MODEL = rx.models.MLP((6, 5))
METHODS = rx.L2SP, rx.LayerDecay, rx.ProbeFirst, rx.WiseFT, rx.Mixout, rx.LoRA
START = {
    "a": {"kernel": jnp.ones((2, 2)), "bias": jnp.ones(2)},
    "logits": {"kernel": jnp.ones((2, 3)), "bias": jnp.ones(3)},
    "norm": {"scale": jnp.ones(5)},
}
TUNED = jax.tree.map(lambda w: 3 * w, START)


def hand(*methods, **options):
    return tiny.Hand(MODEL, methods, (4,), **options)


def body(params):
    return {name: own for name, own in params.items() if name != "logits"}


def gradient(params):
    def loss(params):
        logits = MODEL.clone(classes=3).apply({"params": params}, np.float32(X))
        return -jax.nn.log_softmax(logits)[np.arange(8), LABELS].mean()

    return jax.jit(jax.grad(loss))(params)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (rx.L2SP(0.5), 0.5 * 4 * 4),
        (rx.L2SP(0.5, head=2), 0.5 * 4 * 4 + 2 * 6 * 9),
        (rx.L2SP(1, biases=True, norms=True), 11 * 4),
    ],
)
def test_l2_sp_pulls_the_body_to_its_start_and_the_head_to_zero(method, expected):
    assert method.penalty(TUNED, method.init_state(START)) == expected


def test_layer_decay_scales_each_step_with_its_weight_decay():
    run = hand(rx.LayerDecay(0.5), rx.WeightDecay(0.3, biases=True))
    expected, rates = run.params, {"dense1": 0.025, "dense2": 0.05, "logits": 0.1}
    for _ in range(2):
        run.step(X, LABELS)
        expected = jax.tree.map_with_path(
            lambda path, w, g: w - rates[path[0].key] * (g + 0.3 * w), expected, gradient(expected)
        )
    tiny.assert_close(run.params, expected, 1e-6)


class Unmarked(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.LayerNorm(name="stem_norm")(nn.Dense(4, name="stem")(x))
        for number in (9, 10):
            x = nn.Dense(4, name=f"block{number}")(x)
        return nn.Dense(3, name="logits")(nn.LayerNorm(name="norm")(x))


def distances(model, shape, without=()):
    """Read from how far a step from 0 to 1 gets."""
    steps = rx.Steps(model, (), np.zeros((3, *shape)), np.arange(3))
    shapes = {name: own for name, own in steps.program.state.params.items() if name not in without}
    before, after = (jax.tree.map(lambda w, n=n: np.full(w.shape, n), shapes) for n in (0.0, 1.0))
    moved = rx.LayerDecay(0.5).on_update(after, body(before), steps.program.blueprint.anatomy.sites)
    return {name: -np.log2(jax.tree.leaves(own)[0].max()) for name, own in moved.items()}


def test_layer_decay_counts_blocks_from_the_head():
    vit = rx.models.ViT(patch=4, width=6, depth=11)
    blocks = {f"block{number}": 12 - number for number in range(1, 12)}
    ends = {"last_preactivation": 0, "logits": 0}
    first = dict.fromkeys(("patches", "token", "positions"), 12)
    assert distances(vit, (4, 4, 1)) == first | blocks | ends
    frozen = (*first, *list(blocks)[:8])
    assert distances(vit, (4, 4, 1), frozen) == {"block9": 3, "block10": 2, "block11": 1} | ends
    resnet = distances(rx.models.ResNet18(width=2), (8, 8, 1))
    stem = {"stem": 9, "stem_preactivation": 9, "logits": 0}
    assert resnet == stem | {f"block{number}": 9 - number for number in range(1, 9)}
    unmarked = {"stem": 3, "stem_norm": 3, "block9": 2, "block10": 1, "norm": 0, "logits": 0}
    assert distances(Unmarked(), (4,)) == unmarked


def test_probe_first_holds_the_body_against_decay_and_constraints():
    others = rx.WeightDecay(0.5), rx.MaxNorm(0.5), rx.LayerDecay()
    run = hand(rx.ProbeFirst(0.3), *others, optimizer=rx.Adam(0.1), steps=10)
    start = run.params
    for _ in range(3):
        run.step(X, LABELS)
        tiny.assert_close(body(run.params), body(start), 0)
    assert run.params["logits"]["bias"].all()
    run.step(X, LABELS)
    assert np.linalg.norm(run.params["dense1"]["kernel"], axis=0).max() == pytest.approx(0.5)


def test_wise_ft_mixes_the_average_keeps_its_head_and_takes_statistics_anew():
    run = hand(rx.WiseFT(0.25), rx.SWA(0), rx.BatchNorm())
    seen = [run.params]
    for _ in range(2):
        run.step(X, LABELS)
        seen.append(run.params)
    average = jax.tree.map(lambda a, b: (a + b) / 2, *seen[1:])
    mixed = jax.tree.map(lambda a, b: 0.75 * a + 0.25 * b, body(seen[0]), body(average))
    params, stats = run.weights(X[None], LABELS[None])
    tiny.assert_close(params, average | mixed, 1e-6)
    hidden = X @ mixed["dense1"]["kernel"] + mixed["dense1"]["bias"]
    tiny.assert_close(stats["dense1_preactivation"]["norm"]["mean"], hidden.mean(0))


def test_wise_ft_at_1_keeps_the_running_statistics():
    weights = rx.Weights(TUNED, {"mean": jnp.ones(2)})
    found = rx.WiseFT(1).for_evaluation(weights, body(START), lambda _: {"mean": jnp.zeros(2)})
    tiny.assert_close(found, weights, 0)


def test_mixout_draws_per_input_and_keeps_the_mean():
    method = rx.Mixout(0.75, biases=True)
    state = method.init_state(START)

    def drawn(key):
        return method.objective(lambda params, batch: params, TUNED, None, state, key)

    found = jax.jit(jax.vmap(drawn))(jax.random.split(jax.random.key(0), 2000))
    kernel, bias = np.asarray(found["a"]["kernel"]), np.asarray(found["a"]["bias"])
    assert set(kernel.ravel()) == set(bias.ravel()) == {1, (3 - 0.75 * 1) / 0.25}
    assert kernel.mean() == pytest.approx(3, abs=0.2)
    assert (kernel[..., 0] == kernel[..., 1]).all() and (kernel[:, 0] != kernel[:, 1]).any()
    assert (bias[:, 0] != bias[:, 1]).any() and (bias != kernel[..., 0]).any()
    assert (found["logits"]["kernel"] == 3).all() and (found["norm"]["scale"] == 3).all()


def test_mixout_stretches_the_gradient_and_leaves_evaluation_alone():
    run = hand(rx.Mixout(0.5, layers="dense2"))
    start = run.params
    run.step(X, LABELS)
    change = run.params["dense2"]["kernel"] - start["dense2"]["kernel"]
    kept = change.any(1, keepdims=True)
    assert 0 < kept.sum() < len(kept)
    tiny.assert_close(change, -0.1 * kept * gradient(start)["dense2"]["kernel"] / 0.5, 1e-6)
    assert not run.program.blueprint.prepares_weights
    plain = MODEL.clone(classes=3).apply({"params": run.params}, np.float32(X))
    tiny.assert_close(run.logits(X), plain)


def test_lora_trains_its_factors_and_the_head_and_merges_them():
    run = hand(rx.LoRA(2, 6, layers="dense1"), rx.WeightDecay(0.5), rx.MaxNorm(0.5), rx.L2())
    start, a = run.params, np.array(run.state.own["lora"]["dense1/kernel"]["a"])
    assert a.shape == (4, 2) and a.min() < 0 < abs(a).max() <= 4**-0.5
    run.step(X, LABELS)
    b = -0.1 * 3 * a.T @ gradient(start)["dense1"]["kernel"]
    tiny.assert_close(run.state.own["lora"], {"dense1/kernel": {"a": a, "b": b}}, 1e-6)
    run.step(X, LABELS)
    tiny.assert_close(body(run.params), body(start), 0)
    assert run.params["logits"]["bias"].all()
    own, merged = run.state.own["lora"]["dense1/kernel"], run.params
    merged["dense1"]["kernel"] += 3 * np.array(own["a"]) @ np.array(own["b"])
    tiny.assert_close(run.weights(X[None], LABELS[None]).params, merged, 1e-6)


@pytest.mark.parametrize(
    ("kernel", "bias", "a", "b"),
    [
        ((3, 3, 4, 5), (5,), (36, 2), (2, 5)),  # a convolution
        ((6, 3, 4), (3, 4), (6, 2), (2, 12)),  # heads of attention
        ((7, 4, 5), (7, 5), (7, 4, 2), (7, 2, 5)),  # layers under a scan
    ],
)
def test_lora_takes_a_kernel_as_inputs_by_units(kernel, bias, a, b):
    params = {"a": {"kernel": np.ones(kernel), "bias": np.ones(bias)}, "logits": START["logits"]}
    own = jax.eval_shape(rx.LoRA(2).init_own, params, jax.random.key(0))
    assert {name: w.shape for name, w in own["a/kernel"].items()} == {"a": a, "b": b}
    assert jax.eval_shape(rx.LoRA(2).on_weights, params, own)["a"]["kernel"].shape == kernel


class Headless(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(nn.Dense(3)(x))


class InNNX(nnx.Module):
    def __init__(self, rngs):
        self.hidden, self.logits = nnx.Linear(4, 5, rngs=rngs), nnx.Linear(5, 3, rngs=rngs)

    def __call__(self, x):
        return self.logits(self.hidden(x))


@pytest.mark.parametrize("cls", METHODS)
def test_a_model_needs_a_head_and_something_below_it(cls):
    with pytest.raises(rx.InputError, match=f"{cls.__name__} has nothing to act on"):
        rx.Steps(rx.models.MLP(()), [cls()], X, LABELS)
    with pytest.raises(rx.InputError, match="named 'logits'"):
        rx.Steps(Headless(), [cls()], X, LABELS)
    assert "head" in cls().in_words(())


@pytest.mark.parametrize("methods", [METHODS[:-1], METHODS[-1:]])
def test_they_trace_on_an_nnx_model(methods):
    run = tiny.Hand(as_linen(InNNX), [cls() for cls in methods], (4,))
    for function, arguments in run.program.calls():
        function.eval_shape(*arguments)


@pytest.mark.parametrize("other", [*METHODS[:-1], rx.EMA, rx.SWA, rx.MeanTeacher])
def test_lora_refuses_a_method_that_would_miss_its_change(other):
    with pytest.raises(rx.InputError, match=f"{other.__name__} acts on weights that LoRA freezes"):
        rx.Steps(MODEL, [rx.LoRA(), other()], X, LABELS)
