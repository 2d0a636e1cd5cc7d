"""The three poolings of the tutorials' Fruits 360 recipe.

    regulax run experiments/fruits360_pooling.py      # 30 runs, 2 minutes on two cores

Global pooling leaves 16 numbers where the others leave 1,296, and has the same 30 epochs.
"""

import dataclasses

import fruits360

import regulax as rx

RECIPE = (rx.BatchNorm(), *fruits360.AUGMENTATION)

study = dataclasses.replace(
    fruits360.study,
    arms={
        pooling: rx.Arm(RECIPE, model={"pooling": pooling})
        for pooling in ("max", "average", "global_average")
    },
)
