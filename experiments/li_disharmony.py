"""Li et al. 2019: dropout ahead of batch norm shifts the variance between training and evaluation.

    regulax run experiments/li_disharmony.py      # 21 runs, 6 minutes on two cores

A small net on 1,000 CIFAR-10 images a class stands in for their DenseNet on CIFAR-100. Every arm
has batch norm. Dropout of 0.5 goes directly `before` each batch norm, directly `after` each (and so
ahead of the next, through a convolution), or after the `last` one only.
"""

import flax.linen as nn
import jax.numpy as jnp

import regulax as rx

WIDTHS = {"conv1": 32, "conv2": 64, "conv3": 128}


class StridedCNN(nn.Module):
    """It has no pooling, whose maximum would be a second way for dropout to shift statistics."""

    classes: int = 0

    @nn.compact
    def __call__(self, x):
        for name, width in WIDTHS.items():
            x = rx.site(nn.Conv(width, (3, 3), strides=2, name=name)(x), f"raw_{name}")
            x = rx.site(nn.relu(rx.site(x, name, "preactivation")), name)
        return nn.Dense(self.classes, name="logits")(x.reshape(len(x), -1))


def variance_shift(model):
    """Stored over real variance at each batch norm, as a geometric mean over its channels."""
    activations = model.activations(model.inputs)

    def ratio(name):
        stored = model.batch_stats[f"{name}_preactivation"]["norm"]["var"]
        real = activations[f"raw_{name}:output"].var((0, 1, 2))
        return jnp.exp(jnp.log(stored / real).mean())

    return jnp.stack([ratio(name) for name in WIDTHS])


before, after = rx.Dropout(0.5, sites="raw_*"), rx.Dropout(0.5, sites="conv*")
anew = rx.ReestimateStatistics()

study = rx.Study(
    data=rx.Data("cifar10", per_class=1000, validation=0.05, copies="keep"),
    model=StridedCNN(),
    training=rx.Training(rx.Adam(3e-3, schedule=rx.WarmupCosine()), epochs=15, batch_size=64),
    arms=rx.add_one(
        base=rx.BatchNorm(),
        anew=anew,
        before=before,
        before_anew=(before, anew),
        after=after,
        after_anew=(after, anew),
        last=rx.Dropout(0.5, sites="conv3"),
    ),
    measures={"stored over real variance": variance_shift},
    seeds=3,
)
