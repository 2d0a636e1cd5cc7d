"""How much does the size of the initial weights matter, with and without batch norm?

    regulax run experiments/batch_norm_scale.py      # 180 runs, 2 minutes on two cores

He's rule gives the hidden layers a deviation of 0.125. Each arm's learning rate is tuned. The
optimizer is Adam: without batch norm, SGD's best rate is so near divergence that seeds are lost.
"""

import dataclasses

import batch_norm_rate

import regulax as rx


def arm(batch_norm, deviation):
    return rx.Arm([rx.BatchNorm()] if batch_norm else [], model={"init_deviation": deviation})


study = dataclasses.replace(
    batch_norm_rate.study,
    training=rx.Training(
        optimizer=rx.Adam(rx.LogUniform(1e-4, 0.3), schedule=rx.WarmupCosine()), epochs=20
    ),
    arms=rx.sweep(arm, batch_norm=[False, True], deviation=[0.125, 0.008, 0.03, 0.5, 2]),
    trials=8,
)
