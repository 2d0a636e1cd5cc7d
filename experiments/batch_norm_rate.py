"""How high a learning rate does a deep MLP bear, with and without batch norm?

    regulax run experiments/batch_norm_rate.py      # 140 runs, a minute on two cores

Runs at the highest rates diverge, so the command ends with status 1.
"""

import regulax as rx


def arm(batch_norm, learning_rate):
    methods = [rx.BatchNorm()] if batch_norm else []
    return rx.Arm(methods, training={"optimizer": {"learning_rate": learning_rate}})


study = rx.Study(
    data=rx.Data("fashion_mnist", per_class=100, copies="keep"),
    model=rx.models.MLP(hidden=(128,) * 8),
    training=rx.Training(optimizer=rx.SGD(schedule=rx.WarmupCosine(warmup=0.0)), epochs=20),
    arms=rx.sweep(arm, batch_norm=[False, True], learning_rate=[0.01, 0.03, 0.1, 0.3, 1, 3, 10]),
    seeds=10,
)
