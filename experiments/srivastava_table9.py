"""Srivastava et al. 2014, Table 9: dropout against other regularizers, on MNIST.

    regulax run experiments/srivastava_table9.py           # 18 runs, 31 minutes on two cores
    regulax run experiments/srivastava_table9.py:full      # the paper's protocol, for a GPU

The short study takes each row's best candidate from srivastava_pilot.py, and the best dropout rates
for both of those rows. They are not the paper's, which `full` has.
"""

from protocols.srivastava import FULL, HELD_OUT, RATES, WHOLE, LateL1, ScaledAtTest, short

import regulax as rx

MODEL = rx.models.MLP(hidden=(1024, 1024, 2048))

dropout = rx.Dropout({"input": 0.35, "dense*": 0.1})
study = rx.Study(
    data=WHOLE,
    model=MODEL,
    training=short(epochs=20),
    arms={
        "l2": rx.L2(3e-5),
        "l2+late_l1": (rx.L2(1e-4), LateL1(3e-5)),
        "l2+kl_sparsity": (rx.L2(1e-4), rx.KLSparsity(1e-4)),
        "max_norm": rx.MaxNorm(0.5),
        "dropout+l2": (dropout, rx.L2(5e-5)),
        "dropout+max_norm": (dropout, rx.MaxNorm(1)),
    },
    seeds=3,
)

l2 = rx.L2(rx.LogUniform(1e-6, 1e-3))
full = rx.Study(
    data=HELD_OUT,
    model=MODEL,
    training=FULL,
    arms={
        "l2": l2,
        "l2+late_l1": (l2, LateL1(rx.LogUniform(1e-7, 1e-4))),
        "l2+kl_sparsity": (l2, rx.KLSparsity(rx.LogUniform(1e-5, 1e-2), rx.Uniform(0.02, 0.3))),
        "max_norm": rx.MaxNorm.tuned(),
        "dropout+l2": (ScaledAtTest(RATES), l2),
        "dropout+max_norm": (ScaledAtTest(RATES), rx.MaxNorm(2)),
    },
    seeds=5,
    trials=16,
    refit=True,
)
