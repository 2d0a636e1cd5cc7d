"""DeVries and Taylor 2017: cutout in a ResNet-18 on CIFAR-10.

    regulax run experiments/resnet_cutout.py      # 10 runs of 200 epochs, for a GPU

The hole has 16 pixels a side and the mean colour, which is 0 after standardization.
"""

from protocols.cifar import WHOLE, standard, training

import regulax as rx

study = rx.Study(
    data=WHOLE,
    model=rx.models.ResNet18(),
    training=training(drops=(60, 120, 160), by=0.2, nesterov=True),
    arms=rx.add_one(base=standard(decay=5e-4), cutout=rx.Cutout(size=0.5)),
    seeds=5,
)
