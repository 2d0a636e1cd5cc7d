import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from regulax.data import Data, load
from regulax.errors import InputError


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("image_size", [0, -3, 2.5, "32", True, (1, 2, 3), 5000]),
        ("fit", ["squash", None]),
        ("color", ["cmyk", 3]),
        ("classes", ["ab", ["a"], ["a", "a"], 2]),
        ("groups", ["", [1, 2]]),
        ("validation", [-0.1, 1, 20, float("nan"), "0.2"]),
        ("per_class", [0, 1, 2.5]),
        ("label_noise", [-0.1, 20, float("nan"), None]),
    ],
)
def test_a_bad_option_is_refused_by_name(option, values):
    for value in values:
        with pytest.raises(InputError, match=option):
            Data("digits", **{option: value})


def test_equal_meanings_are_equal():
    one = Data(Path("a/b"), image_size=[8, 8], color="Gray", classes=[2, 1], validation=0)
    other = Data(str(Path("a/b")), image_size=8, color="grey", classes=("1", "2"), validation=0.0)
    assert len({one, other}) == 1


def test_repr_is_short_and_rebuilds():
    assert repr(Data("scene15", image_size=28)) == "Data('scene15', image_size=28)"
    data = Data("x", image_size=(4, 6), classes=["a", "b"], groups=r"p(\d+)", per_class=np.int8(5))
    assert eval(repr(data)) == data


def test_loading_key_ignores_only_the_split():
    data = Data("x")
    assert Data("x", validation=0, per_class=3, label_noise=0.5).loading_key == data.loading_key
    changes = {"image_size": 3, "fit": "pad", "color": "rgb", "classes": [1, 2], "groups": "a"}
    keys = {dataclasses.replace(data, **{k: v}).loading_key for k, v in changes.items()}
    assert len(keys | {data.loading_key}) == 6


@pytest.mark.parametrize(
    ("source", "name"),
    [("a/my cats/", "my_cats"), ("b.NPZ", "b"), ("tfds:x/y:1.0.0", "x_y_1.0.0"), ("猫", "猫")],
)
def test_name(source, name):
    assert Data(source).name == name


def test_arrays_are_compared_by_content_and_copied():
    x, y = np.arange(8.0).reshape(4, 2), [0, 0, 1, 1]
    data = Data.from_arrays(x, y, name="mine")
    assert len({data, Data.from_arrays(x.copy(), y, name="mine")}) == 1
    x[0, 0] = 99
    assert data != Data.from_arrays(x, y, name="mine")
    assert load(data).inputs.max() == 7
    assert repr(dataclasses.replace(data, per_class=2)) == "Data(<arrays 'mine'>, per_class=2)"


def test_pandas_columns():
    frame = pd.DataFrame({"a": [0.5, 1.5], "b": [True, False], "y": ["cat", "dog"]})
    dataset = load(Data.from_arrays(frame[["a", "b"]], frame["y"]))
    assert dataset.inputs[np.argsort(dataset.labels)].tolist() == [[0.5, 1], [1.5, 0]]
    with pytest.raises(InputError, match="missing"):
        Data.from_arrays(frame[["a"]], pd.Series(["cat", None]))


def test_loading_imports_no_heavy_library(folder):
    code = (
        "import sys; from regulax.data import Data, load; load(Data(sys.argv[1]));"
        "print(*{'jax', 'sklearn', 'scipy', 'tensorflow_datasets'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, folder("a", "b")]
    assert subprocess.run(command, capture_output=True, check=True).stdout.strip() == b""
