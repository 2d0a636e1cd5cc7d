"""The order of batches on 15-Scene: new in each epoch, shuffled once, or class by class.

    regulax run experiments/scene15_order.py      # 15 runs, 6 minutes on two cores

The validation split is stratified in all three.
"""

import dataclasses

import scene15

import regulax as rx

RECIPE = (rx.Dropout(), scene15.L2, rx.Flip())

study = dataclasses.replace(
    scene15.study.with_epochs(40),
    arms={
        "reshuffled": RECIPE,
        "fixed": rx.Arm(RECIPE, training={"order": "fixed"}),
        "sorted": rx.Arm(RECIPE, training={"order": "sorted"}),
    },
)
