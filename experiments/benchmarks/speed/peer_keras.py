"""The workloads in Keras on TensorFlow: as tutorials write it or, with TUNED=1, tuned for speed."""

import os

import keras
from keras import layers as k
from workloads import WORKLOADS, serve

TUNED = bool(os.environ.get("TUNED"))


def scene():
    return [
        k.RandomFlip("horizontal"),
        *(k.Conv2D(32, 2, activation="relu", kernel_initializer="he_normal"), k.MaxPooling2D(2)),
        *(k.Dropout(0.25), k.Conv2D(64, 2, padding="same", activation="relu")),
        *(k.Dropout(0.25), k.Conv2D(32, 3, padding="same", activation="relu")),
        *(k.Dropout(0.25), k.Conv2D(32, 3, padding="same", activation="relu")),
        *(k.MaxPooling2D(2), k.Dropout(0.15), k.Flatten(), k.Dense(32, "relu"), k.Dropout(0.25)),
        *(k.Dense(32, "tanh"), k.Dropout(0.25), k.Dense(15, "softmax")),
    ]


def mlp():
    return [
        *(k.Flatten(), k.Dense(256, "relu"), k.Dropout(0.5)),
        *(k.Dense(256, "relu"), k.Dropout(0.5), k.Dense(10, "softmax")),
    ]


def fruit():
    return [
        *(k.RandomFlip("horizontal"), k.RandomRotation(50 / 360, "nearest")),
        *(k.RandomTranslation(0.1, 0.1, "nearest"), k.RandomZoom(0.2, 0.2, "nearest")),
        *(k.Conv2D(32, 4, padding="same"), k.BatchNormalization(), k.ReLU()),
        *(k.Conv2D(16, 3), k.BatchNormalization(), k.ReLU(), k.MaxPooling2D(2)),
        *(k.Flatten(), k.Dense(50, "relu"), k.Dense(23, "softmax")),
    ]


def train(name, data, epochs, seed):
    keras.utils.clear_session()
    keras.utils.set_random_seed(seed)
    layers = {"scene": scene, "mlp": mlp, "fruit": fruit}[name]()
    model = keras.Sequential([keras.Input(data["train"][0].shape[1:]), *layers])
    options = {"steps_per_execution": 64} if TUNED else {}
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    batch = WORKLOADS[name].batch
    scored = 128 if TUNED else batch
    watching = {"validation_data": data["validation"], "validation_batch_size": scored}
    model.fit(*data["train"], batch_size=batch, epochs=epochs, verbose=0, **watching)
    return {p: model.evaluate(*data[p], batch_size=scored, verbose=0)[1] for p in data}["test"]


serve(train)
