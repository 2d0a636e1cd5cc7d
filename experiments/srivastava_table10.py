"""Srivastava et al. 2014, Table 10: Bernoulli against Gaussian dropout, in a 2x1024 net on MNIST.

    regulax run experiments/srivastava_table10.py           # 6 runs, 10 minutes on two cores
    regulax run experiments/srivastava_table10.py:full      # the paper's protocol, for a GPU

The short study has the paper's rates, and the learning rate and norm bound of the short Table 9.
"""

from protocols.srivastava import FULL, HELD_OUT, RATES, WHOLE, ScaledAtTest, short

import regulax as rx

MODEL = rx.models.MLP(hidden=(1024, 1024))

study = rx.Study(
    data=WHOLE,
    model=MODEL,
    training=short(epochs=40),
    arms={
        "bernoulli": (rx.Dropout(RATES), rx.MaxNorm(1)),
        "gaussian": (rx.GaussianDropout(RATES), rx.MaxNorm(1)),
    },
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
