"""Srivastava et al. 2014, Figure 9: MNIST error against the probability of keeping a hidden unit.

    regulax run experiments/srivastava_figure9.py           # 70 runs, 12 minutes on two cores
    regulax run experiments/srivastava_figure9.py:full      # the paper's protocol, for a GPU

Either the width is fixed, or the number of units that are kept. No input is dropped. The short
study's nets have a quarter of the paper's width.
"""

from protocols.srivastava import FULL, HELD_OUT, TUNED, ScaledAtTest, short

import regulax as rx


def arms(dropout, limit, keeps, narrower):
    def arm(fixed, keep):
        widths = (2048, 2048, 2048) if fixed == "width" else (256 / keep, 256 / keep, 512 / keep)
        hidden = tuple(round(width / narrower) for width in widths)
        return rx.Arm([dropout(round(1 - keep, 1)), rx.MaxNorm(limit)], model={"hidden": hidden})

    return rx.sweep(arm, fixed=["width", "kept"], keep=keeps)


study = rx.Study(
    data=HELD_OUT,
    model=rx.models.MLP(),
    training=short(epochs=20, rate=TUNED),
    arms=arms(rx.Dropout, 1, [1.0, 0.8, 0.6, 0.4, 0.2], narrower=4),
    seeds=3,
    trials=4,
    refit=True,
)

full = rx.Study(
    data=HELD_OUT,
    model=rx.models.MLP(),
    training=FULL,
    arms=arms(ScaledAtTest, 2, [tenths / 10 for tenths in range(10, 0, -1)], narrower=1),
    seeds=3,
    refit=True,
)
