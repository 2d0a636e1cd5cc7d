"""Each part of the tutorials' 15-Scene recipe alone, and batch norm, at the tutorials' values.

    regulax run experiments/scene15.py      # 30 runs, about 10 minutes on two cores

It reads the class folders in $REGULAX_DATA/scene15; results/README.md says where they come from.
"""

import regulax as rx

study = rx.Study(
    data=rx.Data("scene15", image_size=28),
    model=rx.models.SceneCNN(),
    training=rx.Training(
        optimizer=rx.Adam(learning_rate=1e-3, schedule=rx.InverseTime(1e-6)),
        epochs=60,
        batch_size=32,
    ),
    arms=rx.add_one(
        dropout=rx.Dropout(),
        batch_norm=rx.BatchNorm(),
        l2=rx.L2(strength=0.01, layers=("dense1", "dense2"), biases=True),
        flip=rx.Flip(),
        early_stopping=rx.EarlyStopping(patience=10),
    ),
    seeds=5,
)
