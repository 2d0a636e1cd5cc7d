"""Every combination of five regularizers on 15-Scene, at the tutorials' values.

    regulax run experiments/scene15_factorial.py      # 160 runs, 45 minutes on two cores

Early stopping watches the validation loss, and restores the best weights. At 40 epochs, arms with
dropout are still improving: scene15.py trains for 60.
"""

import dataclasses

import scene15

import regulax as rx

study = dataclasses.replace(
    scene15.study.with_epochs(40),
    arms=rx.factorial(
        dropout=rx.Dropout(),
        batch_norm=rx.BatchNorm(),
        l2=scene15.L2,
        flip=rx.Flip(),
        early_stopping=rx.EarlyStopping(patience=10),
    ),
)
