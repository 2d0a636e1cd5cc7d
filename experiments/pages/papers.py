"""The papers' figures, the margins within which ours count as theirs, and the verdict.

A margin is fixed before its study is run, and is at most half of the effect that the paper shows.
"""

from typing import NamedTuple


class Figure(NamedTuple):
    value: float
    margin: float

    def verdict(self, interval):
        """On the paper, from our interval at its full protocol."""
        low, high = interval.low - self.value, interval.high - self.value
        if -self.margin <= low and high <= self.margin:
            return "reproduced"
        return "contradicted" if low > self.margin or high < -self.margin else "inconclusive"


def _over_rival(value, rival):
    return Figure(value, abs(value - rival) / 2)


# From the logs of 2018 in yaringal/DropoutUncertaintyExps. The effect is their lead over the second
# number: probabilistic backpropagation on the same splits (Hernández-Lobato and Adams 2015).
GAL = {
    "concrete": {"rmse": _over_rival(4.826, 5.667), "log_likelihood": _over_rival(-2.937, -3.161)},
    "energy": {"rmse": _over_rival(0.539, 1.804), "log_likelihood": _over_rival(-1.212, -2.042)},
    "wine": {"rmse": _over_rival(0.622, 0.635), "log_likelihood": _over_rival(-0.928, -0.968)},
    "yacht": {"rmse": _over_rival(0.666, 1.015), "log_likelihood": _over_rival(-1.250, -1.634)},
    "kin8nm": {"rmse": _over_rival(0.079, 0.098), "log_likelihood": _over_rival(1.136, 0.896)},
    "power": {"rmse": _over_rival(4.014, 4.124), "log_likelihood": _over_rival(-2.808, -2.837)},
}
# From the README of greydanus/mnist1d. The closest figures that differ are 12 points apart.
GREYDANUS = {
    "plain": {"logistic": Figure(32, 3), "mlp": Figure(68, 3), "cnn": Figure(94, 3)},
    "shuffled": {"logistic": Figure(32, 3), "mlp": Figure(68, 3), "cnn": Figure(56, 3)},
}
