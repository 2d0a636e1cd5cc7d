"""Most methods of the catalogue, each tuned alone, on 50 Fashion-MNIST images a class.

    regulax run experiments/fashion_catalogue.py      # 429 runs, 24 minutes on two cores

Data, net and training are those of `regulax ablate fashion_mnist --per-class 50`. A method that
builds on another comes with it. Two need another schedule or net, which gets a row of its own: read
them against that row. This net brings no normalization, so the baseline is `no_normalization`.
"""

import flax.linen as nn

import regulax as rx
from regulax.regularizers.catalogue import catalogue


class ResidualCNN(nn.Module):
    """Two convolutions that halve the image, three residual ones, and a dense layer."""

    classes: int = 0

    @nn.compact
    def __call__(self, x):
        for width in (16, 32):
            x = nn.relu(nn.Conv(width, (3, 3), strides=2)(x))
        for name in ("block1", "block2", "block3"):
            x += rx.site(nn.relu(nn.Conv(32, (3, 3))(x)), name, "branch")
        return nn.Dense(self.classes)(nn.relu(nn.Dense(128)(x.reshape(len(x), -1))))


LEFT_OUT = {
    *("no_normalization", "class_weights", "concrete_dropout", "early_learning", "focal_loss"),
    *("jacobian_penalty", "manifold_mixup", "mean_teacher", "rand_augment", "spectral_norm"),
    *("augmix", "random_resized_crop"),
    *("l2_sp", "layer_decay", "lora", "mixout", "probe_first", "wise_ft"),  # for fine-tuning
    "crop_bank",  # for a frozen stem
}
methods = {
    "+".join([*(other.method_name() for other in method.requires), name]): [
        each.tuned() for each in (*method.requires, method)
    ]
    for name, method in catalogue().items()
    if name not in LEFT_OUT
}
controls = {
    # A rate that ends at 0 would leave SWA nothing to average.
    "swa": ("constant_rate", rx.Arm(training={"optimizer": {"schedule": rx.Constant()}})),
    "stochastic_depth": ("residual", rx.Arm(model=ResidualCNN())),
}
for name, (label, control) in controls.items():
    methods |= {label: control, f"{label}+{name}": control + rx.Arm(methods.pop(name))}

study = rx.Study(
    data=rx.Data("fashion_mnist", image_size=28, per_class=50, copies="keep"),
    model=rx.models.CNN(),
    training=rx.Training(rx.Adam.tuned(schedule=rx.WarmupCosine()), epochs=60),
    arms=rx.add_one(**methods),
    seeds=5,
    trials=8,
)
