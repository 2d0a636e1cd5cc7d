"""The tutorials' methods, each tuned, for an MLP on 100 Fashion-MNIST images a class.

    regulax run experiments/tuned_mlp.py      # 364 runs, 5 minutes on two cores

In the second setting, a fifth of the training and validation labels are wrong. Every arm tunes its
learning rate. An arm that stops early misses the end of the schedule.
"""

import jax.numpy as jnp

import regulax as rx


def weight_length(model):
    kernels = [layer["kernel"] for layer in model.params.values() if "kernel" in layer]
    return jnp.sqrt(sum(jnp.square(kernel).sum() for kernel in kernels))


study = rx.Study(
    data={
        "clean": rx.Data("fashion_mnist", per_class=100, copies="keep"),
        "noisy": rx.Data("fashion_mnist", per_class=100, label_noise=0.2, copies="keep"),
    },
    model=rx.models.MLP(hidden=(256, 256)),
    training=rx.Training(optimizer=rx.Adam.tuned(schedule=rx.WarmupCosine()), epochs=40),
    arms={
        **rx.factorial(dropout=rx.Dropout.tuned(), batch_norm=rx.BatchNorm()),
        "l1": rx.L1.tuned(),
        "l2": rx.L2.tuned(),
        "early_stopping": rx.EarlyStopping.tuned(),
    },
    measures={"weight length": weight_length},
    seeds=10,
    trials=8,
    trial_seeds=2,
)
