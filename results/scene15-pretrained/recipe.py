"""The reference, the best combination found, and the recommended arm.

regulax run recipe.py
"""

import regulax as rx

study = rx.Study(
    data=rx.Data('scene15', image_size=168),
    model=rx.models.Pretrained('dinov2-small'),
    training=rx.Training(optimizer=rx.Adam(learning_rate=0.0002, schedule=rx.WarmupCosine()), epochs=39),
    arms={
        'baseline': rx.Arm(
            (),
        ),
        'recipe': rx.Arm(
            (
                rx.Dropout(strength=0.02),
                rx.Flip(),
            ),
        ),
    },
    seeds=5,
    metric='accuracy',
    refit=True,
)
