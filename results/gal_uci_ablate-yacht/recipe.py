"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

import regulax as rx

# Import or define: your_data

# These values were chosen on all of this data, so any score on it flatters them.

study = rx.Study(
    data=your_data(),
    model=rx.models.MLP(hidden=(128, 128)),
    training=rx.Training(optimizer=rx.Adam(learning_rate=0.0316, schedule=rx.WarmupCosine()), epochs=60),
    arms={
        'baseline': rx.Arm(
            (),
        ),
        'l1': rx.Arm(
            (
                rx.L1(strength=7.4e-06),
            ),
        ),
        'recipe': rx.Arm(
            (),
        ),
    },
    seeds=5,
    metric='rmse',
    refit=True,
)
