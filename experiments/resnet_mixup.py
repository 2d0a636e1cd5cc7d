"""Zhang et al. 2018: mixup in a pre-activation ResNet-18 on CIFAR-10.

    regulax run experiments/resnet_mixup.py      # 10 runs of 200 epochs, for a GPU

Each batch is mixed with a shuffle of itself, as in the authors' code.
"""

from protocols.cifar import WHOLE, standard, training

import regulax as rx

study = rx.Study(
    data=WHOLE,
    model=rx.models.ResNet18(preactivation=True),
    training=training(drops=(100, 150), by=0.1, nesterov=False),
    arms=rx.add_one(base=standard(decay=1e-4), mixup=rx.Mixup(alpha=1)),
    seeds=5,
)
