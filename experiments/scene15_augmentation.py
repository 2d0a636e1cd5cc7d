"""Each augmentation alone on 15-Scene.

    regulax run experiments/scene15_augmentation.py      # 30 runs, 12 minutes on two cores

Shift and zoom are those of the Fruits 360 recipe. Scenes stand upright, so the rotation is smaller.
"""

import dataclasses

import scene15

import regulax as rx

study = dataclasses.replace(
    scene15.study.with_epochs(40),
    arms=rx.add_one(
        flip=rx.Flip(),
        vertical_flip=rx.Flip(horizontal=False, vertical=True),
        rotation=rx.Affine(rotation=15),
        shift=rx.Affine(shift=0.1),
        zoom=rx.Affine(zoom=0.2),
    ),
)
