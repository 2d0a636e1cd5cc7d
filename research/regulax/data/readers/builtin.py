"""Small data sets that come with scikit-learn, and need no download."""

from collections.abc import Callable
from typing import Any

from regulax.data.examples import Examples
from regulax.data.readers import arrays

_POINTS = 250  # 200 for training, after the default validation share
_TEST_POINTS = 5000


def digits() -> Examples:
    from sklearn.datasets import load_digits

    bunch = load_digits()
    return arrays.read({"x": bunch.images / 16, "y": bunch.target})


def moons() -> Examples:
    from sklearn.datasets import make_moons

    return _points(make_moons, noise=0.3)


def circles() -> Examples:
    from sklearn.datasets import make_circles

    return _points(make_circles, noise=0.2, factor=0.5)


def _points(make: Callable[..., Any], **shape: float) -> Examples:
    x, y = make(_POINTS, random_state=0, **shape)
    x_test, y_test = make(_TEST_POINTS, random_state=1, **shape)
    return arrays.read({"x": x, "y": y, "x_test": x_test, "y_test": y_test})


SETS = {"digits": digits, "moons": moons, "circles": circles}
