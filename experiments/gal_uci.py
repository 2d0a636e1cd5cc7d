"""Gal and Ghahramani 2016: MC dropout on UCI regression sets, at the authors' full protocol.

    regulax run experiments/gal_uci.py             # concrete: 273 runs, 4 minutes on two cores
    regulax run experiments/gal_uci.py:energy
    regulax run experiments/gal_uci.py:wine
    regulax run experiments/gal_uci.py:yacht
    regulax run experiments/gal_uci.py:kin8nm      # 25 minutes, as the next
    regulax run experiments/gal_uci.py:power

Each of the 20 given splits tries every pair of a dropout rate and a precision, and trains the pair
with the best validation log-likelihood afresh on its whole training part.
"""

from protocols import gal

import regulax as rx


def theirs(name):
    method = gal.BayesianDropout(
        rate=rx.Choice(gal.read(name, "dropout_rates").tolist()),
        precision=rx.Choice(gal.read(name, "tau_values").tolist()),
    )
    return rx.Study(
        name=f"gal_uci-{name}",
        data={name: gal.data(name, validation=True, bins=1)},
        model=rx.models.MLP(hidden=(50,)),
        training=rx.Training(
            rx.Adam(1e-3), epochs=4000, batch_size=128, evaluate_every=4000, train_sample=0
        ),
        arms={"mc_dropout": method},
        metric=gal.LogLikelihood(),
        trials=12,
        refit=True,
    )


study, energy, wine, yacht, kin8nm, power = map(theirs, gal.FOLDERS)
