"""Six regularizers on 8x8 digits, a fifth of whose training labels are wrong.

    regulax run experiments/demo.py      # 35 runs, under a minute on two cores

All values are fixed, so this shows the machinery and is no fair contest: `regulax ablate` tunes.
"""

import regulax as rx

study = rx.Study(
    data=rx.Data("digits", label_noise=0.2),
    model=rx.models.MLP(hidden=(128, 128)),
    training=rx.Training(optimizer=rx.Adam(learning_rate=1e-3), epochs=100, batch_size=32),
    arms=rx.add_one(
        dropout=rx.Dropout(rate=0.4),
        batch_norm=rx.BatchNorm(),
        l1=rx.L1(strength=1e-3),
        l2=rx.L2(strength=1e-2),
        early_stopping=rx.EarlyStopping(patience=10),
        shift=rx.Affine(shift=0.1),
    ),
    seeds=5,
)
