"""The workloads in regulax. Like the peers, they score only validation data after each epoch."""

from workloads import WORKLOADS

import regulax as rx


def study_of(name, model, *methods):
    workload = WORKLOADS[name]
    return rx.Study(
        data=rx.Data(workload.data, image_size=workload.image_size, per_class=workload.per_class),
        model=model,
        training=rx.Training(rx.Adam(1e-3), workload.epochs, workload.batch, train_sample=0),
        arms={name: methods},
        seeds=workload.runs,
    )


scene = study_of("scene", rx.models.SceneCNN(), rx.Dropout(), rx.Flip())
mlp = study_of("mlp", rx.models.MLP(hidden=(256, 256)), rx.Dropout(0.5))
table = study_of("table", rx.models.MLP(hidden=(128, 128)))
head = study_of("head", rx.models.MLP(hidden=()))
fruit = study_of(
    "fruit",
    rx.models.FruitCNN(),
    rx.BatchNorm(),
    rx.Flip(),
    rx.Affine(rotation=50, shift=0.1, zoom=0.2),
)
