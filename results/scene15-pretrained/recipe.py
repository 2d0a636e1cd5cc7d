"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

import regulax as rx

study = rx.Study(
    data=rx.Data('scene15', image_size=168),
    model=rx.models.Pretrained('dinov2-small'),
    training=rx.Training(optimizer=rx.Adam(learning_rate=0.000231, schedule=rx.WarmupCosine()), epochs=39),
    arms={
        'baseline': rx.Arm(
            (),
            training=rx.Training(optimizer=rx.Adam(learning_rate=0.000356, schedule=rx.WarmupCosine()), epochs=39),
        ),
        'recipe': rx.Arm(
            (
                rx.EarlyLearning(strength=0.0346),
                rx.Flip(),
                rx.Dropout(strength=0.02),
            ),
        ),
    },
    seeds=5,
    metric='accuracy',
    refit=True,
)
