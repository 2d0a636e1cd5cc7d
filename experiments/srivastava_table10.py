"""Srivastava et al. 2014, Table 10: Bernoulli against Gaussian dropout, in a 2x1024 net on MNIST.

    regulax run experiments/srivastava_table10.py           # 24 runs, three hours on two cores
    regulax run experiments/srivastava_table10.py:full      # the paper's protocol, for a GPU

The short study has the paper's rates, and the learning rate and norm bound of the short Table 9.
Each length of training is a run of its own, with its own decay of the learning rate.
"""

from protocols.srivastava import FULL, HELD_OUT, RATES, WHOLE, ScaledAtTest, short

import regulax as rx

MODEL = rx.models.MLP(hidden=(1024, 1024))
NOISES = {"bernoulli": rx.Dropout, "gaussian": rx.GaussianDropout}


def arm(epochs, noise):
    training = {"epochs": epochs, "evaluate_every": epochs // 10}
    return rx.Arm([NOISES[noise](RATES), rx.MaxNorm(1)], training=training)


study = rx.Study(
    data=WHOLE,
    model=MODEL,
    training=short(epochs=1),
    arms=rx.sweep(arm, epochs=[10, 40, 150, 600], noise=[*NOISES]),
    seeds=3,
)

full = rx.Study(
    data=HELD_OUT,
    model=MODEL,
    training=FULL,
    arms={
        # Only the first is scaled at test time, so no one bound is fair to both.
        "bernoulli": (ScaledAtTest(RATES), rx.MaxNorm.tuned()),
        "gaussian": (rx.GaussianDropout(RATES), rx.MaxNorm.tuned()),
    },
    seeds=10,
    trials=16,
    refit=True,
)
