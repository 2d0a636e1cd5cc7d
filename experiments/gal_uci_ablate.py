"""What `regulax ablate` makes of Gal and Ghahramani's UCI sets, on their 20 splits.

    regulax run experiments/gal_uci_ablate.py             # concrete: 2 minutes on two cores
    regulax run experiments/gal_uci_ablate.py:energy
    regulax run experiments/gal_uci_ablate.py:wine
    regulax run experiments/gal_uci_ablate.py:yacht

Each set is given as a table, and everything else is `ablate`'s default, apart from refitting on the
whole training part, as they do.
"""

import dataclasses

from protocols import gal

from regulax.study.automatic import ablation


def ours(name):
    data = gal.data(name, validation=False)
    return dataclasses.replace(ablation(data, refit=True), name=f"gal_uci_ablate-{name}")


study, energy, wine, yacht = map(ours, ("concrete", "energy", "wine", "yacht"))
