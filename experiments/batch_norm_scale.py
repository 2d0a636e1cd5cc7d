"""How much does the size of the initial weights matter, with and without batch norm?

    regulax run experiments/batch_norm_scale.py      # 220 runs, 3 minutes on two cores

He's rule gives the hidden layers a deviation of 0.125. Each arm's learning rate is tuned.
"""

import dataclasses

import batch_norm_rate

import regulax as rx


def arm(batch_norm, deviation):
    return rx.Arm([rx.BatchNorm()] if batch_norm else [], model={"init_deviation": deviation})


study = dataclasses.replace(
    batch_norm_rate.study,
    training=rx.Training(
        optimizer=rx.SGD(rx.LogUniform(1e-6, 10), schedule=rx.WarmupCosine(warmup=0.0)), epochs=20
    ),
    arms=rx.sweep(arm, batch_norm=[False, True], deviation=[0.125, 0.008, 0.03, 0.5, 2]),
    trials=12,
)
