"""The gradient's length at the initial weights, by depth and scale, with and without batch norm.

    regulax run experiments/batch_norm_gradients.py      # 120 runs, a minute on two cores

The learning rate is 0, so the scores are those of guessing: read `gradient_norm` in the history.
"""

import regulax as rx


def arm(batch_norm, depth, deviation):
    model = {"hidden": (128,) * depth, "init_deviation": deviation}
    return rx.Arm([rx.BatchNorm()] if batch_norm else [], model=model)


study = rx.Study(
    data=rx.Data("fashion_mnist", per_class=100, copies="keep"),
    model=rx.models.MLP(),
    training=rx.Training(optimizer=rx.SGD(learning_rate=0), epochs=1),
    arms=rx.sweep(arm, batch_norm=[False, True], depth=[8, 24], deviation=[0.125, 0.03, 0.5]),
    seeds=10,
)
