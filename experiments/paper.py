"""A method of one's own, taken to a paper's main table: shift, calibration and cost on three sets.

    regulax run experiments/paper.py      # 3 minutes on two cores; writes runs/paper/paper.tex

The method penalizes large logits, as spectral decoupling does (Pezeshki et al. 2021). The net is
small and has 100 images a class, so that the whole table fits two cores.
"""

import jax.numpy as jnp

import regulax as rx


class LogitDecay(rx.Regularizer):
    """Add the mean square of the logits to each example's loss."""

    strength: float = rx.hyper(0.01, at_least=0, neutral=0.0, search=rx.LogUniform(1e-3, 1))

    def on_loss(self, losses, logits):
        return losses + self.strength * jnp.square(logits).mean(-1, keepdims=True)


NAMES = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}

study = rx.Study(
    data={title: rx.Data(name, per_class=100) for name, title in NAMES.items()},
    model=rx.models.MLP(hidden=(128,)),
    training=rx.Training(rx.Adam.tuned(schedule=rx.WarmupCosine()), epochs=30),
    arms=rx.add_one(
        dropout=rx.Dropout.tuned(), smoothing=rx.LabelSmoothing.tuned(), ours=LogitDecay.tuned()
    ),
    trials=8,
    corruptions=True,
    layout=rx.Layout(
        columns=["test", "corrupted", "test:calibration_error", "time"],
        names={
            "baseline": "Baseline",
            "dropout": "Dropout",
            "smoothing": "Label smoothing",
            "ours": "Logit decay (ours)",
            "test": "Clean",
            "test:calibration_error": "ECE",
        },
        digits=1,
        caption="Accuracy and expected calibration error (%), with 100 images a class.",
        label="tab:main",
    ),
)
