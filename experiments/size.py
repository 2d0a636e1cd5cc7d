"""Overfitting against the width of a net, the amount of data and the length of training.

    regulax run experiments/size.py      # 120 runs, 3 minutes on two cores

No arm has a regularizer. All have 50 epochs, so more data also means more steps. Training time is
read from the curves.
"""

import regulax as rx


def arm(per_class, width):
    return rx.Arm(model={"hidden": (width,)}, data={"per_class": per_class})


study = rx.Study(
    data=rx.Data("fashion_mnist", copies="keep"),
    model=rx.models.MLP(),
    training=rx.Training(optimizer=rx.Adam(learning_rate=1e-3), epochs=50),
    arms=rx.sweep(arm, per_class=[10, 100, 1000], width=[8, 32, 128, 512]),
    seeds=10,
)
