"""Zhang et al. 2017, Table 1: an MLP fits CIFAR-10 with or without weight decay, or true labels.

    regulax run experiments/zhang_table1.py           # 1x512: 9 runs, 10 minutes on two cores
    regulax run experiments/zhang_table1.py:deep      # 3x512: 9 runs, 13 minutes

The paper gives no batch size, weight decay or number of epochs. The first two are the defaults of
the first author's public code. After 60 epochs, the rate is below a twentieth of its start.
"""

import dataclasses

import regulax as rx


class CroppedMLP(rx.models.MLP):
    """Sees the central 28 x 28 pixels, standardized per image."""

    def __call__(self, x):
        x = x[:, 2:-2, 2:-2].reshape(len(x), -1)
        deviation = x.std(1, keepdims=True).clip(min=x.shape[1] ** -0.5)
        return super().__call__((x - x.mean(1, keepdims=True)) / deviation)


study = rx.Study(
    data=rx.Data("cifar10", validation=0, copies="keep"),
    model=CroppedMLP(hidden=(512,)),
    training=rx.Training(
        rx.SGD(0.01, momentum=0.9, schedule=rx.Exponential(0.95)),
        epochs=60,
        batch_size=128,
        train_sample=1024,
        standardize="none",
    ),
    arms=rx.add_one(
        # Their decay of 1e-4 is added to the gradient, which is L2 of half that strength.
        weight_decay=rx.L2(5e-5, biases=True),
        # A label drawn from all ten classes is wrong nine times in ten.
        random_labels=rx.Arm(data={"label_noise": 0.9}),
    ),
    seeds=3,
)
deep = dataclasses.replace(study, model=CroppedMLP(hidden=(512, 512, 512)))
