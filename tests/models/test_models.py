import jax
import numpy as np
import pytest
import tiny
from flax import linen as nn
from hypothesis import given, settings, strategies as st
from scipy.special import ndtr

import regulax as rx
from regulax.models.layers import activate, conv, max_pool
from regulax.platforms import tactics, traced_for
from regulax.regularizers.normalization import default_of
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.program import Program
from regulax.training.tasks import Classification

M, CIFAR = rx.models, (32, 32, 3)


def parameters(model, shape, classes, *methods):
    methods = methods or [m for m in [default_of(model)] if m]
    blueprint, leaves = Blueprint.of(
        model, rx.Training(), methods, Classification(classes), shape, "float32"
    )
    values = RunValues.of(0, 32, 1, 1.0, np.zeros(shape[-1]), np.ones(shape[-1]), leaves)
    return sum(leaf.size for leaf in jax.tree.leaves(Program(blueprint, values).state.params))


@pytest.mark.parametrize(
    ("count", "arguments"),
    [
        (74_575, (M.SceneCNN(), (28, 28, 1), 15)),
        (72_215, (M.FruitCNN(), (20, 20, 3), 23)),
        (72_215, (M.FruitCNN("average"), (20, 20, 3), 23)),
        (72_311, (M.FruitCNN(), (20, 20, 3), 23, rx.BatchNorm())),
        (214_201, (M.ToyMLP(), (2,), 2)),
        (11_173_962, (M.ResNet18(), CIFAR, 10)),
        (11_172_170, (M.ResNet18(preactivation=True), CIFAR, 10)),
        (269_722, (M.ResNet20(), CIFAR, 10)),
        (25_557_032, (M.ResNet50(), (224, 224, 3), 1000)),
        (2_748_890, (M.WideResNet(), CIFAR, 10)),
        (36_479_194, (M.WideResNet(28, 10), CIFAR, 10)),
        (5_717_416, (M.ViT(patch=16), (224, 224, 3), 1000)),
    ],
)
def test_published_parameter_counts(count, arguments):
    assert parameters(*arguments) == count


@settings(max_examples=8)
@given(st.integers(5, 40), st.integers(5, 40))
def test_any_image_that_fits_works(height, width):
    for model in (M.SceneCNN(), M.FruitCNN("global_average"), M.CNN()):
        assert parameters(model, (height, width, 3), 4) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((M.SceneCNN(), (4, 4, 1), 3), "too small"),
        ((M.CNN(), (4,), 3), "needs images"),
        ((M.ToyMLP(), (2,), 3), "one sigmoid output"),
        ((M.FruitCNN("mean"), (8, 8, 3), 3), "no pooling 'mean'"),
        ((M.WideResNet(17), CIFAR, 3), "depth"),
    ],
)
def test_a_model_that_cannot_fit_says_why(arguments, message):
    with pytest.raises(rx.InputError, match=message):
        parameters(*arguments)


def test_max_pool_matches_flax_with_ties_and_odd_sizes():
    x = np.float32(np.random.default_rng(0).integers(0, 3, (2, 7, 5, 3)))
    ours, theirs = jax.vjp(max_pool, x), jax.vjp(lambda x: nn.max_pool(x, (2, 2), (2, 2)), x)
    tiny.assert_close((ours[0], ours[1](ours[0] + 1)), (theirs[0], theirs[1](ours[0] + 1)), 0)


@pytest.mark.parametrize("form", [tactics("cpu"), tactics("gpu")._replace(patches=True)])
@pytest.mark.parametrize(
    ("size", "padding", "channels", "strides"),
    [(3, "SAME", 3, 1), (4, "SAME", 3, 1), (2, "VALID", 1, 1), (3, 1, 8, 2), (1, "SAME", 8, 1)],
)
def test_a_convolution_matches_flax(size, padding, channels, strides, form):
    x = np.float32(np.random.default_rng(0).normal(size=(2, 7, 5, channels)))

    class Ours(nn.Module):
        @nn.compact
        def __call__(self, x):
            with traced_for(form):
                return conv(x, 6, size, "conv", padding, strides=strides)

    theirs = nn.Conv(6, (size, size), strides, padding)
    params = theirs.init(jax.random.key(0), x)["params"]

    def with_gradients(function):
        out, backward = jax.vjp(function, params, x)
        return out, backward(out)

    tiny.assert_close(
        jax.jit(lambda: with_gradients(lambda p, x: Ours().apply({"params": {"conv": p}}, x)))(),
        jax.jit(lambda: with_gradients(lambda p, x: theirs.apply({"params": p}, x)))(),
        1e-4,
    )


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (M.WideResNet(10, 1), [rx.Dropout(), rx.StochasticDepth(), rx.BatchNorm()]),
        (M.ViT(width=12, depth=1), [rx.Dropout(), rx.StochasticDepth(), rx.LayerNorm()]),
    ],
)
def test_residual_models_learn(model, methods):
    labels = np.arange(8) % 2
    x = np.random.default_rng(0).normal(size=(8, 6, 6, 3)) + 2 * labels[:, None, None, None] - 1
    hand = tiny.Hand(model, methods, (6, 6, 3), 2, rx.Adam(0.01))
    for _ in range(25):
        hand.step(x, labels)
    assert (hand.logits(x).argmax(1) == labels).all()


def test_a_convolution_starts_from_the_weights_of_flaxs():
    class Net(nn.Module):
        layer: object

        @nn.compact
        def __call__(self, x):
            return self.layer(x)

    layers = (
        lambda x: conv(x, 6, 3, "conv"),
        lambda x: nn.Conv(6, (3, 3), kernel_init=nn.initializers.glorot_uniform(), name="conv")(x),
    )
    tiny.assert_close(
        *(Net(own).init(jax.random.key(0), np.ones((1, 4, 4, 2))) for own in layers), 0
    )


def test_gelu_is_the_exact_form():
    x = np.linspace(-4, 4, 33, dtype="f4")
    np.testing.assert_allclose(activate(x, "gelu"), x * ndtr(x), atol=1e-6)


def test_the_forms_for_a_cpu_compute_what_the_plain_ones_do():
    x, y = np.random.default_rng(0).random((8, 7, 7, 3), "f4"), np.arange(8) % 2
    found, texts = [], []
    for platform in ("cpu", "gpu"):
        with traced_for(platform):
            steps = rx.Steps(
                rx.models.CNN((4,), 4), [rx.BatchNorm()], x, y, rx.Training(rx.SGD(1.0))
            )
            found.append(steps.step(steps.init(), np.arange(8))[0])
            texts.append(str(steps.program.step.trace(*steps.program.step_arguments).jaxpr))
    tiny.assert_close(*found, 1e-4)
    assert ["reduce_window" in text for text in texts] == [False, True]
