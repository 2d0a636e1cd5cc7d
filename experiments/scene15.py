"""The tutorials' 15-Scene recipe as written, and without each of its parts.

    regulax run experiments/scene15.py      # 25 runs, 13 minutes on two cores

The tutorials give no number of epochs. Their early stopping watches the training loss and keeps the
last weights; scene15_factorial.py has the usual kind.
"""

import regulax as rx

L2 = rx.L2(strength=0.01, layers=("dense1", "dense2"), biases=True)

study = rx.Study(
    data=rx.Data("scene15", image_size=28),
    model=rx.models.SceneCNN(),
    training=rx.Training(
        optimizer=rx.Adam(learning_rate=1e-3, schedule=rx.InverseTime(1e-6)),
        epochs=60,
        batch_size=32,
    ),
    arms=rx.leave_one_out(
        dropout=rx.Dropout(),
        l2=L2,
        flip=rx.Flip(),
        early_stopping=rx.EarlyStopping("objective", patience=10, restore_best_weights=False),
    ),
    seeds=5,
)
