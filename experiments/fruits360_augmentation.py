"""Each augmentation of the tutorials' Fruits 360 recipe alone, and all four.

    regulax run experiments/fruits360_augmentation.py      # 180 runs, 7 minutes on two cores

Every arm has the recipe's batch norm. Training is twice as long as the recipe's, so that warped
images can be fitted too, and the rate decays, so that the last epoch is a steady one.
"""

import dataclasses

import fruits360

import regulax as rx

study = dataclasses.replace(
    fruits360.study,
    training=rx.Training(
        rx.Adam(1e-3, schedule=rx.WarmupCosine()), epochs=60, batch_size=20, evaluate_every=10
    ),
    seeds=30,
    arms=rx.add_one(
        base=rx.BatchNorm(),
        rotation=rx.Affine(rotation=50),
        shift=rx.Affine(shift=0.1),
        zoom=rx.Affine(zoom=0.2),
        flip=rx.Flip(),
        all=fruits360.AUGMENTATION,
    ),
)
