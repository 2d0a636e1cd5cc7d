"""Greydanus 2020: three models on MNIST-1D, plain and shuffled, at the author's full protocol.

    regulax run experiments/greydanus_mnist1d.py      # 60 runs, 6 minutes on two cores

The data comes from the author's generator: `pip install mnist1d`. Layers start as PyTorch's do.
"""

import math

import flax.linen as nn
import jax
from mnist1d.data import get_dataset_args, make_dataset

import regulax as rx


def generated(shuffled):
    arguments = get_dataset_args()
    arguments.shuffle_seq = shuffled
    made = make_dataset(arguments)
    arrays = {key: made[key] for key in ("x", "y", "x_test", "y_test")}
    return rx.Data.from_arrays(**arrays, name="mnist1d", validation=0, copies="keep")


def as_in_torch(*inputs):
    """Kernels and biases are uniform within one over the root of a unit's number of inputs."""
    bound = math.prod(inputs) ** -0.5

    def init(key, shape, dtype):
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return {"kernel_init": init, "bias_init": init}


def dense(x, width):
    return nn.Dense(width, **as_in_torch(x.shape[-1]))(x)


class Logistic(nn.Module):
    @nn.compact
    def __call__(self, x):
        return dense(x, 10)


class SkipMLP(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(dense(x, 100))
        return dense(x + nn.relu(dense(x, 100)), 10)


class CNN1D(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = x[..., None]
        for size in (5, 3, 3):
            x = nn.relu(nn.Conv(25, size, 2, padding=1, **as_in_torch(size, x.shape[-1]))(x))
        return dense(x.reshape(len(x), -1), 10)


study = rx.Study(
    data={"plain": generated(False), "shuffled": generated(True)},
    model=Logistic(),
    training=rx.Training(
        rx.Adam(0.01, epsilon=1e-8),
        epochs=150,  # 6,000 steps
        batch_size=100,
        order="fixed",
        evaluate_every=10,
        standardize="none",
    ),
    arms={"logistic": (), "mlp": rx.Arm(model=SkipMLP()), "cnn": rx.Arm(model=CNN1D())},
    seeds=10,
)
