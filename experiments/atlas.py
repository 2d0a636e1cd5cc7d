"""What helps when: about ten methods, each tuned alone, on three kinds of small data.

    regulax run experiments/atlas.py             # rows of a table: 2 minutes on two cores
    regulax run experiments/atlas.py:images      # small images, from scratch: 30 minutes
    regulax run experiments/atlas.py:photos      # photos, on frozen DINOv2 features: 4 minutes

Each kind comes in two sizes, with clean labels and with a fifth of the training and validation
labels wrong. The nets and their training are those that `regulax ablate` would choose. There are
more validation examples than a small data set has, so that the luck of tuning hides less.
"""

import regulax as rx

SHARED = {
    "dropout": rx.Dropout,
    "l2": rx.L2,
    "weight_decay": rx.WeightDecay,
    "early_stopping": rx.EarlyStopping,
    "label_smoothing": rx.LabelSmoothing,
    "early_learning": rx.EarlyLearning,
    "sam": rx.SAM,
}


def atlas(name, source, sizes, held_out, model, optimizer, metric="accuracy", **methods):
    """The `sizes` to train on, and the examples that are `held_out`, count for each class."""
    data = {
        f"{size} a class, {labels}": rx.Data(
            **source,
            per_class=size + held_out,
            validation=held_out / (size + held_out),
            label_noise=noise,
        )
        for size in sizes
        for labels, noise in (("clean", 0), ("noisy", 0.2))
    }
    return rx.Study(
        name=f"atlas-{name}",
        data=data,
        model=model,
        training=rx.Training(optimizer, epochs=60, evaluate_every=2, train_sample=0),
        arms=rx.add_one(**{key: cls.tuned() for key, cls in (SHARED | methods).items()}),
        metric=metric,
    )


ADAM = rx.Adam.tuned(schedule=rx.WarmupCosine())

study = atlas(
    "tables",
    {"source": "tables/adult.data", "test": "tables/adult.test", "target": 14},
    sizes=(80, 400),
    held_out=500,
    model=rx.models.MLP((128, 128)),
    optimizer=ADAM,
    metric="balanced_accuracy",  # the training rows are drawn evenly, and the test rows are not
    batch_norm=rx.BatchNorm,
    l1=rx.L1,
    input_noise=rx.InputNoise,
    mixup=rx.Mixup,
)
images = atlas(
    "images",
    {"source": "cifar10"},
    sizes=(16, 80),
    held_out=100,
    model=rx.models.CNN(),
    optimizer=ADAM,
    batch_norm=rx.BatchNorm,
    mixup=rx.Mixup,
    flip=rx.Flip,
    affine=rx.Affine,
)
photos = atlas(
    "photos",
    {"source": "scene15", "image_size": 168},
    sizes=(8, 48),
    held_out=42,
    model=rx.models.Pretrained("dinov2-small"),
    optimizer=rx.Adam(rx.LogUniform(2e-5, 2e-3).opened(), schedule=rx.WarmupCosine()),
    l1=rx.L1,
    mixup=rx.ManifoldMixup,  # of the features, so that the stem is still computed once
    flip=rx.Flip,
)
