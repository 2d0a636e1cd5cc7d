"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

import regulax as rx

study = rx.Study(
    data=rx.Data('scene15', image_size=28),
    model=rx.models.SceneCNN(),
    training=rx.Training(optimizer=rx.Adam(learning_rate=0.00562, schedule=rx.WarmupCosine()), epochs=39),
    arms={
        'baseline': rx.Arm(
            (),
            training=rx.Training(optimizer=rx.Adam(learning_rate=0.000316, schedule=rx.WarmupCosine()), epochs=39),
        ),
        'recipe': rx.Arm(
            (
                rx.BatchNorm(),
                rx.Affine(rotation=15.7, shift=0.051, zoom=0.057),
                rx.Flip(),
                rx.WeightDecay(decay=0.721),
                rx.LabelSmoothing(amount=0.00632),
            ),
        ),
    },
    seeds=5,
    metric='accuracy',
    refit=False,
)
