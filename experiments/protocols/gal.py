"""The protocol of Gal and Ghahramani's MC dropout on UCI sets, as in their code of 2018."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import regulax as rx

LENGTH_SCALE = 0.01
FOLDERS = {
    "concrete": "concrete",
    "energy": "energy",
    "wine": "wine-quality-red",
    "yacht": "yacht",
    "kin8nm": "kin8nm",
    "power": "power-plant",
}


def read(name, file):
    root = Path(os.environ.get("REGULAX_DATA", ".")).expanduser()
    return np.loadtxt(root / "tables/uci" / FOLDERS[name] / f"{file}.txt")


def data(name, validation, **options):
    """A set with its splits. With `validation`, that is the last fifth of each training list."""
    rows, folds = read(name, "data"), []
    for number in range(int(read(name, "n_splits"))):
        train, test = read(name, f"index_train_{number}"), read(name, f"index_test_{number}")
        folds.append((*np.split(train, [int(0.8 * len(train))] * validation), test))
    features, target = (read(name, f"index_{kind}").astype(int) for kind in ("features", "target"))
    table = pd.DataFrame(rows[:, features]).assign(target=rows[:, target])
    return rx.Data(table, target="target", task="regression", folds=folds, copies="keep", **options)


class BayesianDropout(rx.Dropout):
    """Dropout ahead of every layer, the weight decay that goes with it, and sampled predictions.

    Attributes:
        precision: Tau, the inverse variance of the target's noise, in the target's units.
    """

    precision: float = 1.0
    samples: int = 10_000

    def suits(self, site):
        return site.kind in ("input", "output")

    def penalty(self, params, examples):
        strength = LENGTH_SCALE**2 * (1 - self.rate) / (2 * examples * self.precision)
        return strength * sum(jnp.square(layer["kernel"]).sum() for layer in params.values())

    def predict(self, model, inputs, key, target_deviation):
        """The mean, the value that lies one deviation of the noise above it, and each sample."""
        keys = jax.random.split(key, self.samples)
        each = jax.lax.map(lambda key: model(inputs, key)[:, 0], keys)
        mean = each.mean(0)
        return jnp.c_[mean, mean + self.precision**-0.5 / target_deviation, each.T]


class LogLikelihood(rx.Metric):
    """Of the target, under an even mixture of Gaussians around the samples."""

    higher_is_better = True
    title = "log-likelihood"

    def per_example(self, logits, label):
        deviation, samples = logits[1] - logits[0], logits[2:]
        densities = jax.scipy.stats.norm.logpdf(label, samples, deviation)
        return jax.nn.logsumexp(densities) - jnp.log(len(samples))
