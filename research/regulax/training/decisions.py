"""Which class is named, where some are rare: the likeliest, after the rare ones are leaned toward.

A class's logit gains lean x log(largest size / its size), as in Menon et al. 2021. A lean of 1 is
right for balanced accuracy if probabilities are honest. Those of an overfitted or a reweighted net
are not, so the device predicts under many leans, and held-out examples choose one.
"""

import numpy as np

from regulax.stats.marks import too_small
from regulax.training.metrics import Counted, Metric, tallies

LEANS = np.r_[np.linspace(-0.4, 1, 15), np.geomspace(1, 10, 15)[1:]].astype(np.float32)
IMBALANCE = 2  # the largest class over the smallest, past which the classes count as uneven


def rarities(labels: np.ndarray, classes: int) -> np.ndarray:
    """What a lean of 1 adds to each logit. A class that is too small to judge gains nothing."""
    sizes = np.bincount(labels, minlength=classes)
    found = np.log(sizes.max() / np.where(sizes, sizes, sizes.max()))
    if len(small := too_small(sizes)) < classes - 1:
        found[[*small]] = 0
    return found.astype(np.float32)


def best_lean(metric: Metric, predicted: np.ndarray, labels: np.ndarray, classes: int) -> int:
    """The middle one of the leans that score about as well as the best, which is steadier."""
    assert isinstance(metric, Counted)
    hits, said, sizes = tallies(predicted, labels, classes)
    scores, sizes = metric.from_counts(hits, said, sizes), sizes[sizes > 0]
    if len(sizes) < 2:
        return len(LEANS) // 2
    noise = np.sqrt((1 / sizes).sum()) / len(sizes) / 5  # half the standard error of a score
    weights = np.exp((scores - scores.max()) / noise).cumsum()
    return int(np.searchsorted(weights, weights[-1] / 2))
