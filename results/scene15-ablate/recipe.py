"""The best combination found on validation data, beside the reference.

regulax run recipe.py
"""

import regulax as rx

study = rx.Study(
    data=rx.Data('scene15', image_size=28),
    model=rx.models.SceneCNN(),
    training=rx.Training(optimizer=rx.Adam(learning_rate=0.00616, schedule=rx.WarmupCosine()), epochs=39),
    arms={
        'baseline': rx.Arm(
            (),
            training=rx.Training(optimizer=rx.Adam(learning_rate=0.000531, schedule=rx.WarmupCosine()), epochs=39),
        ),
        'recipe': rx.Arm(
            (
                rx.BatchNorm(),
                rx.Affine(rotation=10.0, shift=0.136, zoom=0.196),
                rx.Flip(),
                rx.L2(strength=3.31e-05),
                rx.WeightDecay(decay=0.175),
                rx.LabelSmoothing(amount=0.062),
            ),
        ),
    },
    seeds=5,
    metric='accuracy',
)
