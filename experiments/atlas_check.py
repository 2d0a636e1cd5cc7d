"""What the atlas suggests for a head, on data that took no part in it.

    regulax run experiments/atlas_check.py      # 2 minutes on two cores

Fashion-MNIST images go through DINOv2: 600 to train and tune on, and 1,500 to test. The arms are
those of `regulax ablate`, and then label smoothing, and a baseline without the lowest learning
rates.
"""

import dataclasses

import numpy as np

import regulax as rx
from regulax.data import load
from regulax.study.automatic import ablation

whole = load(rx.Data("fashion_mnist", copies="keep"))
rows = np.random.default_rng(0).permutation(len(whole.labels))[:2100]
(x, x_test), (y, y_test) = (np.split(own[rows], [600]) for own in (whole.inputs, whole.labels))
data = rx.Data.from_arrays(x, y, x_test=x_test, y_test=y_test, name="fashion_mnist")

HIGHER = rx.LogUniform(2e-4, 2e-3)

default = ablation(data, model="dinov2-small")
study = dataclasses.replace(
    default,
    data={"clean": default.data, "noisy": dataclasses.replace(default.data, label_noise=0.2)},
    arms={
        **default.arms,
        "higher rates": rx.Arm(training={"optimizer": {"learning_rate": HIGHER}}),
        "label_smoothing": rx.LabelSmoothing.tuned(),
    },
    recipe=False,
)
