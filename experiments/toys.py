"""The tutorials' oversized net on 200 noisy points in the plane.

    regulax run experiments/toys.py      # 132 runs, 8 minutes on two cores

The report draws each arm's decision boundary, its curves and a histogram of its weights. The
tutorials give no strength for L1, so that alone is tuned.
"""

import jax.numpy as jnp

import regulax as rx

LAYERS = ("dense2", "dense3", "dense4", "dense5")


def weights(model):
    """The penalized layers' weights by order of magnitude, and their length."""
    flat = jnp.concatenate([model.params[name]["kernel"].ravel() for name in LAYERS])
    sizes = jnp.log10(jnp.clip(jnp.abs(flat), 1e-6, 10))
    counts, edges = jnp.histogram(sizes, 35, (-6.001, 1.001))
    return {"log10 of size": {"counts": counts, "edges": edges}, "length": jnp.linalg.norm(flat)}


study = rx.Study(
    data={"moons": rx.Data("moons"), "circles": rx.Data("circles")},
    model=rx.models.ToyMLP(),
    training=rx.Training(optimizer=rx.Adam(learning_rate=1e-3), epochs=500, batch_size=32),
    arms=rx.add_one(
        early_stopping=rx.EarlyStopping(patience=20, restore_best_weights=False),
        dropout=rx.Dropout(),
        l1=rx.L1(strength=rx.LogUniform(1e-5, 1e-2), layers=LAYERS),
        l2=rx.L2(strength=0.01, layers=LAYERS),
    ),
    measures={"weights": weights},
    seeds=10,
    trial_seeds=2,
)
