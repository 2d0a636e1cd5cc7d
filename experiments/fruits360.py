"""The tutorials' Fruits 360 recipe: batch norm x dropout x augmentation, on 20 images a class.

    regulax run experiments/fruits360.py      # 80 runs, 6 minutes on two cores

As written, the recipe is `batch_norm+augmentation`. The optimizer, the epochs and the dropout rates
are our choices.
"""

import regulax as rx

# The images are frames of turning fruit, such as Kiwi/r_123_100.jpg, and neighbours nearly repeat.
# A group is a hundred frames in a row about one axis.
FRAMES = r"(.*/(?:r2?_)?)(\d(?=\d\d_))?"
AUGMENTATION = (rx.Affine(rotation=50, shift=0.1, zoom=0.2), rx.Flip())

study = rx.Study(
    data=rx.Data("fruits360", image_size=20, groups=FRAMES, per_class=20, copies="keep"),
    model=rx.models.FruitCNN(),
    training=rx.Training(optimizer=rx.Adam(learning_rate=1e-3), epochs=30, batch_size=20),
    arms=rx.factorial(batch_norm=rx.BatchNorm(), dropout=rx.Dropout(), augmentation=AUGMENTATION),
    seeds=10,
)
