"""Each augmentation of the tutorials' Fruits 360 recipe alone, and all four.

    regulax run experiments/fruits360_augmentation.py      # 60 runs, 5 minutes on two cores

Every arm has the recipe's batch norm.
"""

import dataclasses

import fruits360

import regulax as rx

study = dataclasses.replace(
    fruits360.study,
    arms=rx.add_one(
        base=rx.BatchNorm(),
        rotation=rx.Affine(rotation=50),
        shift=rx.Affine(shift=0.1),
        zoom=rx.Affine(zoom=0.2),
        flip=rx.Flip(),
        all=fruits360.AUGMENTATION,
    ),
)
