"""Ioffe and Szegedy 2015, Figure 1: batch norm in a small sigmoid net, on binarized MNIST.

    regulax run experiments/ioffe_figure1.py      # 100 runs, six a minute on two cores

The paper gives no learning rate, initial scale or threshold. Two arms tune their rates, and two
share a low one. The curves are those of a held-out sixth of the training images, so 60 epochs are
the paper's 50,000 steps.
"""

import jax.numpy as jnp

import regulax as rx


class BinaryMLP(rx.models.MLP):
    def __call__(self, x):
        return super().__call__(jnp.round(x))


def sigmoid_inputs(model):
    """The 15th, 50th and 85th percentiles in the last hidden layer."""
    inputs = model.activations(model.inputs)["dense3:preactivation"]
    low, median, high = percentiles = jnp.percentile(inputs, jnp.array([15, 50, 85]), axis=0)
    return {
        "first unit": percentiles[:, 0],
        "offset": jnp.abs(median).mean(),
        "spread": (high - low).mean(),
    }


study = rx.Study(
    data=rx.Data("mnist", validation=1 / 6, copies="keep"),
    model=BinaryMLP(hidden=(100, 100, 100), activation="sigmoid", init_deviation=0.1),
    training=rx.Training(
        rx.SGD(rx.LogUniform(0.03, 10)), epochs=60, batch_size=60, standardize="none"
    ),
    arms=rx.factorial(
        batch_norm=rx.BatchNorm(), low_rate=rx.Arm(training={"optimizer": {"learning_rate": 0.1}})
    ),
    measures={"sigmoid inputs": rx.Measure(sigmoid_inputs, every_epoch=True)},
    seeds=5,
    trials=8,
)
