"""Kadra et al. 2021 on Adult: a plain MLP, dropout, cutout and a cocktail, with a smaller search.

    regulax run experiments/kadra_adult.py      # 27 runs, two hours on two cores

The net, the split's sizes and the 105 epochs are the paper's. Its cocktail comes from days of
search over 13 methods. Ours has four of them, and five trials.
"""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
import pandas as pd

import regulax as rx


def adult():
    """UCI's two files as one table, which the paper splits anew."""
    folder = Path(os.environ.get("REGULAX_DATA", ".")).expanduser() / "tables"
    options = {"header": None, "skipinitialspace": True, "comment": "|"}
    files = [pd.read_csv(folder / f"adult.{part}", **options) for part in ("data", "test")]
    table = pd.concat(files, ignore_index=True)
    return table.assign(income=table.pop(14).str.rstrip("."))


class Restarts(rx.Schedule):
    """Half a cosine over 15 epochs, then over 30, and then over 60."""

    def factor(self, step, epoch, total_steps):
        sevenths = 1 + 7 * step / total_steps
        return (1 + jnp.cos(jnp.pi * (sevenths / 2 ** jnp.floor(jnp.log2(sevenths)) - 1))) / 2


class RowCutout(rx.Regularizer):
    """Set a random share of a row's encoded inputs to 0."""

    order = rx.Cutout.order
    share: float = 0.2

    def on_batch(self, batch, key):
        hidden = jax.random.bernoulli(key, self.share, batch.inputs.shape)
        return batch._replace(inputs=jnp.where(hidden, 0, batch.inputs))


study = rx.Study(
    data={"adult": rx.Data(adult(), target="income", validation=0.25, bins=1, copies="keep")},
    model=rx.models.MLP(hidden=(512,) * 9),
    training=rx.Training(
        rx.Adam(1e-3, schedule=Restarts()), epochs=105, batch_size=128, evaluate_every=15
    ),
    arms=rx.add_one(
        base=rx.ClassWeights(),
        dropout=rx.Dropout(rx.Uniform(0.05, 0.8)),
        cutout=RowCutout(rx.Uniform(0.05, 0.8)),
        # Their effects add up, so each starts from nothing and stops short of its strongest.
        cocktail=(
            rx.Dropout(rx.Uniform(0, 0.3)),
            RowCutout(rx.Uniform(0, 0.5)),
            rx.Mixup(rx.Uniform(0, 0.5)),
            rx.WeightDecay.tuned(),
        ),
    ),
    metric="balanced_accuracy",
    decision="likeliest",
    seeds=3,
    trials=5,
    search="shared",
    refit=True,
)
