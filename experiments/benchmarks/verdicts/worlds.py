"""The data sets and sizes on which verdicts are checked, and the arms that they compare."""

import functools
from dataclasses import dataclass

import numpy as np

import regulax as rx
from regulax.data import load


class Twin(rx.Dropout):
    """Dropout under another name, and so with other masks."""


# The ranges of dropout and L2 both reach down to values that change next to nothing.
ARMS = rx.add_one(dropout=rx.Dropout.tuned(), twin=Twin.tuned(), l2=rx.L2.tuned())


@dataclass(frozen=True)
class World:
    source: str
    examples: int  # for training and validation; with folds, for the test too
    tested: int = 2000
    epochs: int = 10
    label_noise: float = 0.0
    folds: int = 0
    hidden: int = 32

    @property
    def training(self):
        return rx.Training(rx.Adam.tuned(schedule=rx.WarmupCosine()), self.epochs)

    @property
    def model(self):
        return rx.models.MLP(hidden=(self.hidden,))

    def draw(self, number):
        """A data set of this size, and all other examples of the source, in a random order."""
        inputs, labels = population(self.source)
        order = np.random.default_rng([number, self.examples]).permutation(len(labels))
        own, rest = order[: self.examples], order[self.examples :][:4000]
        return inputs[own], labels[own], inputs[rest], labels[rest]

    def study(self, number, **fields):
        x, y, x_test, y_test = self.draw(number)
        test = {"x_test": x_test[: self.tested], "y_test": y_test[: self.tested]}
        own = {"folds": self.folds} if self.folds else test
        data = rx.Data.from_arrays(x, y, label_noise=self.label_noise, **own)
        return rx.Study(data=data, model=self.model, training=self.training, arms=ARMS, **fields)


@functools.cache
def population(source):
    """Images of 7 x 7 grey pixels, as vectors, without copies."""
    dataset = load(rx.Data(source, image_size=7, color="grey"))
    inputs, first = np.unique(dataset.inputs.reshape(-1, 49), axis=0, return_index=True)
    return (inputs * dataset.scale).astype(np.float32), dataset.labels[first]


WORLDS = {
    "Fashion-MNIST, 1,500": World("fashion_mnist", 1500),
    "Fashion-MNIST, 300": World("fashion_mnist", 300, tested=200, epochs=30),
    "Fashion-MNIST, 6,000": World("fashion_mnist", 6000, tested=4000, epochs=4),
    "CIFAR-10, 1,500": World("cifar10", 1500),
    "MNIST, 600, 40% wrong labels": World("mnist", 600, epochs=30, label_noise=0.4, hidden=64),
}
FOLDED = {
    "Fashion-MNIST, 200": World("fashion_mnist", 200, epochs=30, folds=5),
    "MNIST, 600": World("mnist", 600, folds=5),
    "MNIST, 200, 30% wrong labels": World("mnist", 200, epochs=60, label_noise=0.3, folds=5),
}
