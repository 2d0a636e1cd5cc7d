"""Choosing the values of the short Table 9, on narrower nets and on validation data alone.

    regulax run experiments/srivastava_pilot.py --no-test      # 25 runs, 5 minutes on two cores

Trials on the table's own net would cost more than the table. These are all the candidates that
were tried, one run each. Those named `half` have half its width, and the others a quarter.
Pixels are standardized, or else `raw`: from 0 to 1.
"""

from protocols.srivastava import HELD_OUT, LateL1, short

import regulax as rx


def dropout(hidden, pixels=0.2):
    return rx.Dropout({"input": pixels, "dense*": hidden})


def bounded(hidden, limit, rate=0.1, pixels=0.2, standardize="dataset"):
    training = {"optimizer": {"learning_rate": rate}, "standardize": standardize}
    return rx.Arm([dropout(hidden, pixels), rx.MaxNorm(limit)], training=training)


half = rx.Arm(model={"hidden": (512, 512, 1024)})
adam = rx.Arm(training={"optimizer": rx.Adam(2e-3, schedule=rx.WarmupCosine())})
arms = {
    **{f"l2 {s:g}": rx.L2(s) for s in (3e-5, 1e-4, 3e-4)},
    **{f"l2 0.0001, late l1 {s:g}": (rx.L2(1e-4), LateL1(s)) for s in (3e-6, 3e-5)},
    **{f"l2 0.0001, kl {s:g}": (rx.L2(1e-4), rx.KLSparsity(s)) for s in (1e-4, 1e-3)},
    **{f"norm {limit:g}": rx.MaxNorm(limit) for limit in (0.5, 1)},
    **{f"dropout 0.1, l2 {s:g}": (dropout(0.1), rx.L2(s)) for s in (1e-5, 5e-5)},
    "dropout 0.1, norm 1": bounded(0.1, 1),
    "dropout 0.25, norm 1": bounded(0.25, 1),
    "dropout 0.25, norm 2": bounded(0.25, 2),
    "dropout 0.25, norm 1, rate 0.04": bounded(0.25, 1, 0.04),
    "dropout 0.25, norm 2, Adam": bounded(0.25, 2) + adam,
    "dropout 0.25, norm 2, Adam, raw": bounded(0.25, 2, standardize="none") + adam,
    **{
        f"dropout 0.25, norm {limit}, rate {rate}, raw": bounded(0.25, limit, rate, 0.2, "none")
        for limit in (1, 2)
        for rate in (0.1, 0.3)
    },
    "dropout 0.25, input 0.35, norm 2, rate 0.3, raw": bounded(0.25, 2, 0.3, 0.35, "none"),
    "half, dropout 0.1, norm 1": half + bounded(0.1, 1),
    "half, dropout 0.25, norm 1": half + bounded(0.25, 1),
    "half, dropout 0.1, input 0.35, norm 1": half + bounded(0.1, 1, pixels=0.35),
}

study = rx.Study(
    data=HELD_OUT,
    model=rx.models.MLP(hidden=(256, 256, 512)),
    training=short(epochs=20),
    arms=arms,
    seeds=1,
)
