"""What `regulax ablate` makes of Gal and Ghahramani's UCI sets, on their 20 splits.

    regulax run experiments/gal_uci_ablate.py             # concrete
    regulax run experiments/gal_uci_ablate.py:energy
    regulax run experiments/gal_uci_ablate.py:wine
    regulax run experiments/gal_uci_ablate.py:yacht

Each set is given as a table, and everything else is `ablate`'s default, apart from refitting on the
whole training part, as they do.
"""

import dataclasses

import pandas as pd
from protocols import gal

import regulax as rx
from regulax.study.automatic import ablation


def ours(name):
    features, target = gal.rows(name)
    frame = pd.DataFrame(features).assign(target=target)
    data = rx.Data(frame, target="target", **gal.splits(name, validation=False))
    return dataclasses.replace(ablation(data, refit=True), name=f"gal_uci_ablate-{name}")


study, energy, wine, yacht = map(ours, ("concrete", "energy", "wine", "yacht"))
