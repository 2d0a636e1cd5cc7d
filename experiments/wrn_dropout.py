"""Zagoruyko and Komodakis 2016: dropout in a WRN-16-4 on CIFAR-10.

    regulax run experiments/wrn_dropout.py      # 10 runs of 200 epochs, for a GPU

Dropout goes between the two convolutions of each block. Crops are padded by reflection.
"""

from protocols.cifar import WHOLE, standard, training

import regulax as rx

study = rx.Study(
    data=WHOLE,
    model=rx.models.WideResNet(depth=16, widen=4),
    training=training(drops=(60, 120, 160), by=0.2, nesterov=True),
    arms=rx.add_one(base=standard(decay=5e-4, fill="reflect"), dropout=rx.Dropout(0.3)),
    seeds=5,
)
