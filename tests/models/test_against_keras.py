"""The three recipes, written in Keras as the tutorials do, from the same weights and batches."""

import jax
import keras
import numpy as np
import pytest
import tiny
from keras import layers as k
from scipy.special import softmax

import regulax as rx


def scene():
    l2 = {"kernel_regularizer": "l2", "bias_regularizer": "l2"}
    return [
        k.Conv2D(32, 2, activation="relu", name="conv1"),
        k.MaxPooling2D(2),
        k.Conv2D(64, 2, padding="same", activation="relu", name="conv2"),
        k.Conv2D(32, 3, padding="same", activation="relu", name="conv3"),
        k.Conv2D(32, 3, padding="same", activation="relu", name="conv4"),
        k.MaxPooling2D(2),
        k.Flatten(),
        k.Dense(32, "relu", name="dense1", **l2),
        k.Dense(32, "tanh", name="dense2", **l2),
        k.Dense(15, "softmax", name="logits"),
    ]


def fruit(pooling):
    return [
        k.Conv2D(32, 4, padding="same", name="conv1"),
        k.BatchNormalization(name="conv1_preactivation"),
        k.ReLU(),
        k.Conv2D(16, 3, name="conv2"),
        k.BatchNormalization(name="conv2_preactivation"),
        k.ReLU(),
        pooling,
        k.Flatten(),
        k.Dense(50, "relu", name="dense1"),
        k.Dense(23, "softmax", name="logits"),
    ]


def toy():
    penalties = [None, *[keras.regularizers.L1L2(0.001, 0.01)] * 4]
    hidden = enumerate(zip([250, 250, 250, 250, 100], penalties, strict=True), 1)
    dense = [k.Dense(w, "relu", name=f"dense{n}", kernel_regularizer=p) for n, (w, p) in hidden]
    return [*dense, k.Dense(1, "sigmoid", name="logits")]


RECIPES = {
    "scene": (
        scene,
        rx.models.SceneCNN(),
        [rx.L2(0.01, layers="dense*", biases=True)],
        (28, 28, 1),
    ),
    "toy": (
        toy,
        rx.models.ToyMLP(),
        [rx.L2(0.01, layers="dense[2-5]"), rx.L1(0.001, layers="dense[2-5]")],
        (2,),
    ),
}
for name, layer in [
    ("max", k.MaxPooling2D(2)),
    ("average", k.AveragePooling2D(2)),
    ("global_average", k.GlobalAveragePooling2D()),
]:
    RECIPES[name] = (
        lambda p=layer: fruit(p),
        rx.models.FruitCNN(name),
        [rx.BatchNorm()],
        (20, 20, 3),
    )


def weights_of(hand, name):
    if norm := hand.params[name].get("norm"):
        running = jax.tree.map(np.array, hand.state.batch_stats[name]["norm"])
        return [norm["scale"], norm["bias"], running["mean"], running["var"]]
    return [hand.params[name]["kernel"], hand.params[name]["bias"]]


@pytest.mark.parametrize("recipe", RECIPES)
def test_outputs_losses_and_ten_steps(recipe):
    build, model, methods, shape = RECIPES[recipe]
    theirs = keras.Sequential([keras.Input(shape), *build()])
    classes = max(2, theirs.output_shape[1])
    loss = "binary_crossentropy" if classes == 2 else "sparse_categorical_crossentropy"
    theirs.compile(keras.optimizers.SGD(0.01), loss)
    ours = tiny.Hand(model, methods, shape, classes, rx.SGD(0.01), batch=4)
    layers = [layer for layer in theirs.layers if layer.weights]
    for layer in layers:
        layer.set_weights(weights_of(ours, layer.name))
    rng = np.random.default_rng(0)
    inputs, labels = np.float32(rng.normal(size=(10, 4, *shape))), rng.integers(0, classes, (10, 4))

    expected = theirs.predict_on_batch(inputs[0])
    tiny.assert_close(softmax(ours.logits(inputs[0]), 1)[:, -expected.shape[1] :], expected)
    for x, y in zip(inputs, labels, strict=True):
        theirs.reset_metrics()
        assert ours.step(x, y).objective == pytest.approx(theirs.train_on_batch(x, y), rel=1e-4)
    for layer in layers:
        # Running statistics differ by design: ours do not remember their start.
        tiny.assert_close(weights_of(ours, layer.name)[:2], layer.get_weights()[:2], 5e-5)
