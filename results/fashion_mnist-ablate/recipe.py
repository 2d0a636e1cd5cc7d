"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

import regulax as rx

study = rx.Study(
    data=rx.Data('fashion_mnist', image_size=28, per_class=50),
    model=rx.models.CNN(),
    training=rx.Training(optimizer=rx.Adam(learning_rate=0.00917, schedule=rx.WarmupCosine()), epochs=60),
    arms={
        'baseline': rx.Arm(
            (),
            training=rx.Training(optimizer=rx.Adam(learning_rate=0.00308, schedule=rx.WarmupCosine()), epochs=60),
        ),
        'recipe': rx.Arm(
            (
                rx.Affine(rotation=0.5, shift=0.063, zoom=0.048),
                rx.BatchNorm(),
                rx.WeightDecay(decay=0.175),
                rx.Flip(),
            ),
        ),
    },
    seeds=5,
    metric='accuracy',
    refit=False,
)
