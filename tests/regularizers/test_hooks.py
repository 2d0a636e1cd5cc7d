"""The methods that prove each ability of the hooks, against their papers' formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from scipy import special
from sklearn.utils.class_weight import compute_class_weight

import regulax as rx
from regulax.regularizers.colour import OPERATIONS
from regulax.training import step

X = tiny.blobs(64)[0].astype("f4")
Y = np.random.default_rng(0).choice(3, 64, p=(0.6, 0.3, 0.1))
PLACES, LINEAR = np.arange(3, 51, 3), rx.models.MLP(hidden=())


def steps_of(*methods, model=LINEAR, batch=16):
    how = rx.Training(rx.SGD(0.1), epochs=1, batch_size=batch, standardize="none")
    return rx.Steps(model, methods, X, Y, how)


def probabilities(params, places=PLACES):
    return special.softmax(X[places] @ params["logits"]["kernel"] + params["logits"]["bias"], 1)


def test_focal_loss_and_class_weights_compose_with_smoothing_and_a_second_pass():
    steps = steps_of(rx.FocalLoss(1.5), rx.ClassWeights(), rx.LabelSmoothing(0.3), rx.SAM())
    state = steps.init()
    p, targets = probabilities(state.params), 0.7 * np.eye(3)[Y[PLACES]] + 0.1
    weights = compute_class_weight("balanced", classes=np.arange(3), y=Y)
    expected = (targets * weights * (1 - p) ** 1.5 * -np.log(p)).sum(1).mean()
    assert steps.step(state, PLACES)[1].objective == pytest.approx(expected, 1e-5)


class Brier(rx.Regularizer):
    def objective(self, forward, params, batch):
        output = forward(params, batch)
        return output._replace(losses=((jax.nn.softmax(output.logits) - batch.targets) ** 2).sum(1))


class Again(Brier):
    pass


class Absolute(rx.Regularizer):
    order = 0

    def on_loss(self, losses, logits):
        return 1 - jax.nn.softmax(logits)


class Late(Absolute):
    order = 200


@pytest.mark.parametrize(
    "methods",
    [(Brier(), Again()), (Brier(), rx.FocalLoss()), (Absolute(), Late()), (rx.FocalLoss(), Late())],
)
def test_a_loss_that_another_would_erase_is_refused(methods):
    with pytest.raises(rx.InputError, match="would be erased"):
        steps_of(*methods)


def test_one_method_may_replace_the_loss_that_others_build_on():
    steps = steps_of(Absolute(), rx.FocalLoss(1.0), rx.MeanTeacher())
    p = probabilities(steps.init().params)[range(16), Y[PLACES]]
    assert steps.step(steps.init(), PLACES)[1].objective == pytest.approx(
        ((1 - p) ** 2).mean(), 1e-5
    )


def test_early_learning_keeps_a_target_for_each_example():
    steps, targets = steps_of(rx.EarlyLearning(2.0, 0.7)), np.zeros((64, 3))
    state = steps.init()
    for places in (PLACES, PLACES + 1, PLACES[::-1]):
        p = probabilities(state.params, places)
        targets[places] = 0.7 * targets[places] + 0.3 * p
        state, log = steps.step(state, places)
        assert log.penalty == pytest.approx(
            2 * np.log(1 - (p * targets[places]).sum(1)).mean(), 1e-5
        )
    tiny.assert_close(state.methods["early_learning"], targets)


def test_concrete_dropout_learns_its_rate_and_nothing_decays_it():
    steps = steps_of(rx.ConcreteDropout(300.0, 0.2), model=tiny.MODEL)
    state, log = steps.step(steps.init(), PLACES)
    entropy = -(0.2 * np.log(0.2) + 0.8 * np.log(0.8))
    assert log.penalty == pytest.approx(-300 * 2 * 8 * entropy / 64, 1e-5)
    assert log.scalars["concrete_dropout/rate at dense1:output"] == pytest.approx(0.2)
    assert special.expit(state.own["concrete_dropout"]["dense1:output"]) > 0.3
    decayed = steps_of(rx.ConcreteDropout(300.0, 0.2), rx.WeightDecay(5.0), model=tiny.MODEL)
    tiny.assert_close(decayed.step(decayed.init(), PLACES)[0].own, state.own)
    site, own = rx.Site("a", "output", (9999,)), {"a:output": special.logit(0.2)}
    noisy = rx.ConcreteDropout().at_site(jnp.ones((9, 9999)), site, jax.random.key(0), own)
    assert ((noisy < 0.6).mean(), noisy.mean()) == pytest.approx((0.2, 1), abs=0.01)


def test_spectral_norm_holds_in_training_and_evaluation():
    steps = steps_of(rx.SpectralNorm(2.0), rx.EMA(0.0))
    state = steps.init()
    for _ in range(5):
        kernel = state.params["logits"]["kernel"]
        scaled = {
            "logits": state.params["logits"] | {"kernel": 2 * kernel / np.linalg.norm(kernel, 2)}
        }
        state, log = steps.step(state, PLACES)
        expected = -np.log(probabilities(scaled)[range(16), Y[PLACES]]).mean()
        assert log.objective == pytest.approx(expected, 0.01)
    assert np.linalg.norm(steps.weights(state).params["logits"]["kernel"], 2) == pytest.approx(
        2, 0.01
    )


def test_mean_teacher():
    steps = steps_of(rx.MeanTeacher(0.9, 500.0, ramp=1.0))
    state = steps.step(steps.step(steps.init(), PLACES)[0], PLACES)[0]
    p, teacher = probabilities(state.params), probabilities(state.methods["mean_teacher"])
    pull = 500 * np.exp(-5 * (1 - 2 / 4) ** 2) * ((p - teacher) ** 2).mean()
    found = steps.step(state, PLACES)[1].objective + np.log(p[range(16), Y[PLACES]]).mean()
    assert found == pytest.approx(pull, 0.01)
    tiny.assert_close(steps.weights(state).params, state.methods["mean_teacher"])


def test_the_jacobian_penalty_estimates_the_whole_norm():
    steps = steps_of(rx.JacobianPenalty(0.5), batch=6400)
    slopes = steps.init().params["logits"]["kernel"] * X.std(0)[:, None]
    penalty = steps.step(steps.init(), np.arange(6400) % 64)[1].penalty
    assert float(penalty) == pytest.approx(0.25 * float((slopes**2).sum()), 0.03)


def test_manifold_mixup_blends_at_one_site_in_the_shares_of_its_targets():
    method, eye = rx.ManifoldMixup(), jnp.eye(8)
    sites, chosen = (rx.Site("input", "input", (8,)), rx.Site("a", "output", (8,), 0.5)), set()
    for key in jax.random.split(jax.random.key(0), 8):
        found = [method.at_site(eye, site, key, sites) for site in sites]
        (index,) = [i for i, x in enumerate(found) if (x != eye).any()]
        tiny.assert_close(found[index], method.on_batch(rx.Batch(eye, eye), key).targets)
        chosen.add(index)
    assert chosen == {0, 1}


@pytest.mark.parametrize("name", ["rotate", "brightness", "posterize", "shift_x"])
def test_rand_augment_has_torchvisions_ranges(name):
    from PIL import Image, ImageEnhance, ImageOps

    cells = np.random.default_rng(0).integers(0, 130, (4, 4), "u1")
    image = Image.fromarray(cells).resize((64, 64), Image.BICUBIC)
    expected = {
        "rotate": [image.rotate(sign * 30, Image.BILINEAR) for sign in (1, -1)],
        "brightness": [ImageEnhance.Brightness(image).enhance(1.9)],
        "posterize": [ImageOps.posterize(image, 4)],
        "shift_x": [image.rotate(0, translate=(sign * 29, 0)) for sign in (1, -1)],
    }[name]
    operation = np.array([OPERATIONS.index(name)])
    x = jnp.asarray(image)[None, ..., None] / 255
    found = rx.TrivialAugment.transform(x, operation, rx.RandAugment.reach(64, 64)[operation])
    assert min(abs(found[0, ..., 0] * 255 - np.asarray(own)).mean() for own in expected) < 1


def test_cutmix_draws_one_box_for_the_batch():
    batch = rx.Batch(jnp.arange(32.0)[:, None, None, None] * jnp.ones((8, 8, 1)), jnp.eye(32))
    changed = rx.CutMix().on_batch(batch, jax.random.key(1)).inputs != batch.inputs
    assert len({own.tobytes() for own in np.asarray(changed) if own.any()}) == 1


@pytest.mark.parametrize("norm", [rx.BatchNorm(), rx.GhostBatchNorm(size=2), rx.GroupNorm()])
def test_forward_mode_and_second_derivatives_pass_through_every_layer(norm):
    x, model = np.random.default_rng(0).random((4, 6, 6, 1), "f4"), rx.models.CNN((4,), 4)
    steps = rx.Steps(model, [norm], x, [0, 1, 0, 1], rx.Training(batch_size=4))
    blueprint, weights = steps.program.blueprint, steps.weights(steps.init())
    hooks = blueprint.hooks(steps.values)

    def along(amount):
        inputs = x + amount * x[::-1]
        logits = step.apply_model(blueprint, weights, inputs, hooks, training=True)[0]
        return jnp.sin(logits).sum()

    slope = jax.jit(lambda amount: jax.jvp(along, (amount,), (1.0,))[1])
    for function, derivative in ((jax.jit(along), slope), (slope, jax.jit(jax.grad(slope)))):
        estimate = (function(5e-4) - function(-5e-4)) / 1e-3
        assert float(derivative(0.0)) == pytest.approx(float(estimate), rel=0.03, abs=0.02)


def test_state_per_example_and_logs_reach_the_history_and_the_figures(tmp_path):
    arms = rx.add_one(own=(rx.ConcreteDropout(), rx.EarlyLearning(), rx.EMA()))
    results = tiny.run(tiny.study(arms), tmp_path / "a")
    rates = results.record("own", 0).history["concrete_dropout/rate at dense1:output"]
    assert len(set(rates)) == 3 and all(0.05 < rate < 0.2 for rate in rates)
    assert list(tmp_path.glob("a/figures/measure-*concrete*.png"))
    packed = tiny.run(tiny.study(arms), tmp_path / "b", strategy="pack", stream=True)
    np.testing.assert_allclose(packed.runs.test_loss, results.runs.test_loss, 1e-4)
