"""The small workloads with scikit-learn's MLP, which is not scored after each epoch."""

import warnings

from sklearn.neural_network import MLPClassifier
from workloads import WORKLOADS, serve


def train(name, parts, epochs, seed):
    data = {part: (x.reshape(len(x), -1), y) for part, (x, y) in parts.items()}
    hidden, batch = {"table": (128, 128), "head": ()}[name], WORKLOADS[name].batch
    length = {"max_iter": epochs, "n_iter_no_change": epochs, "batch_size": batch}
    model = MLPClassifier(hidden, alpha=0, random_state=seed, **length).fit(*data["train"])
    return {part: model.score(*examples) for part, examples in data.items()}["test"]


warnings.simplefilter("ignore")  # that it has not converged
serve(train)
