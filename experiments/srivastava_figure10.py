"""Srivastava et al. 2014, Figure 10: what dropout gains on MNIST, against the number of examples.

    regulax run experiments/srivastava_figure10.py           # 84 runs, 10 minutes on two cores
    regulax run experiments/srivastava_figure10.py:full      # the paper's protocol, for a GPU

Every size gets the same number of updates, as far as the limit of 100,000 epochs allows. Both arms
have max-norm. The short study's net has a quarter of the paper's width.
"""

from protocols.srivastava import FULL, HELD_OUT, RATES, TUNED, ScaledAtTest, short

import regulax as rx


def arms(method, limit, updates):
    def arm(examples, dropout):
        epochs = min(updates * 100 // examples, 100_000)
        return rx.Arm(
            [rx.MaxNorm(limit), *[method(RATES)] * dropout],
            data={"per_class": examples // 10},
            training={"epochs": epochs, "batch_size": 100, "evaluate_every": -(-epochs // 20)},
        )

    return rx.sweep(arm, examples=[100, 500, 1000, 5000, 10_000, 50_000], dropout=[False, True])


study = rx.Study(
    data=HELD_OUT,
    model=rx.models.MLP(hidden=(256, 256, 512)),
    training=short(epochs=1, rate=TUNED),
    arms=arms(rx.Dropout, 1, updates=10_000),
    seeds=3,
    trials=4,
    refit=True,
)

full = rx.Study(
    data=HELD_OUT,
    model=rx.models.MLP(hidden=(1024, 1024, 2048)),
    training=FULL,
    arms=arms(ScaledAtTest, 2, updates=1_000_000),
    seeds=3,
    refit=True,
)
