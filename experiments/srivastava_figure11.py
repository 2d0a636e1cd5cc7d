"""Srivastava et al. 2014, Figure 11: averaging sampled networks, against scaling the weights.

    regulax run experiments/srivastava_figure11.py           # 15 runs, 3 minutes on two cores
    regulax run experiments/srivastava_figure11.py:full      # the paper's protocol, for a GPU

For each seed, all arms train the very same weights, and differ only in how they predict. The full
study fixes its learning rate to keep that so: put in the one that the full Table 9 chose.
"""

import dataclasses

from protocols.srivastava import FULL, RATES, WHOLE, ScaledAtTest, short

import regulax as rx


def arms(base, samples):
    return {"weight scaling": base, **rx.sweep(rx.MCDropout, base=base, samples=samples)}


study = rx.Study(
    data=WHOLE,
    model=rx.models.MLP(hidden=(256, 256, 512)),
    training=dataclasses.replace(short(epochs=10), evaluate_every=2),
    arms=arms((rx.Dropout(RATES), rx.MaxNorm(1)), [2, 10, 50, 120]),
    seeds=3,
)

full = rx.Study(
    data=WHOLE,
    model=rx.models.MLP(hidden=(1024, 1024, 2048)),
    training=dataclasses.replace(
        FULL, optimizer=dataclasses.replace(FULL.optimizer, learning_rate=0.1)
    ),
    arms=arms((ScaledAtTest(RATES), rx.MaxNorm(2)), [1, 2, 5, 10, 20, 50, 80, 120]),
    seeds=5,
)
