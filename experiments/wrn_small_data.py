"""Brigato, Barz, Iocchi and Denzler 2022: a tuned WRN-16-8 on 50 CIFAR-10 images a class.

    regulax run experiments/wrn_small_data.py      # 84 runs of 500 epochs, for a GPU

The ranges are those of the authors' code, and `their values` those of an example in it. Each seed
draws its own images. Trials train on 30 a class and are judged on 20; reported runs train on 50.
"""

import regulax as rx


def arm(learning_rate, l2, batch_size):
    """Their weight decay is added to the gradient, so it is twice `l2`."""
    methods = [rx.Crop(4, "reflect"), rx.Flip(), rx.L2(l2, biases=True, norms=True)]
    changes = {"optimizer": {"learning_rate": learning_rate}, "batch_size": batch_size}
    return rx.Arm(methods, training=changes)


optimizer = rx.SGD(momentum=0.9, schedule=rx.WarmupCosine(warmup=0))
study = rx.Study(
    data=rx.Data("cifar10", per_class=50, validation=0.4, copies="keep"),
    model=rx.models.WideResNet(depth=16, widen=8),
    training=rx.Training(optimizer, epochs=500, evaluate_every=10),
    arms={
        "their values": arm(4.55e-3, 5.29e-3 / 2, 10),
        "tuned": arm(rx.LogUniform(1e-4, 0.1), rx.LogUniform(5e-6, 0.05), rx.Choice(10, 25, 50)),
    },
    seeds=10,
    trials=64,
    refit=True,
)
