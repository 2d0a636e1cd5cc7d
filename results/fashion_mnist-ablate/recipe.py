"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

import regulax as rx

study = rx.Study(
    data=rx.Data('fashion_mnist', image_size=28, per_class=50),
    model=rx.models.CNN(),
    training=rx.Training(optimizer=rx.Adam(learning_rate=0.00316, schedule=rx.WarmupCosine()), epochs=60),
    arms={
        'baseline': rx.Arm(
            (),
            training=rx.Training(optimizer=rx.Adam(schedule=rx.WarmupCosine()), epochs=60),
        ),
        'label_smoothing': rx.Arm(
            (
                rx.LabelSmoothing(amount=0.23),
            ),
            training=rx.Training(optimizer=rx.Adam(schedule=rx.WarmupCosine()), epochs=60),
        ),
        'recipe': rx.Arm(
            (
                rx.Affine(rotation=0.0, shift=0.02, zoom=0.0),
                rx.LabelSmoothing(amount=0.23),
            ),
        ),
    },
    seeds=5,
    metric='accuracy',
    refit=False,
)
