import numpy as np
import pandas as pd
import pytest
import tiny
from hypothesis import given, strategies as st
from PIL import Image
from sklearn.model_selection import KFold

import regulax as rx
from regulax.data import load, split, split_notes

X, Y = tiny.blobs(30)
OTHER = (range(20), range(20, 30))


def places(data, fold=0, seed=0):
    dataset = load(data)
    parts = vars(split(dataset, data, seed, fold)).values()
    return [set(dataset.places_of(part.rows)) for part in parts]


def rows(data, fold=0, seed=0):
    return [{int(p[p.index("[") + 1 : -1]) for p in own} for own in places(data, fold, seed)]


@given(st.permutations(range(30)), st.sets(st.integers(1, 30), min_size=3, max_size=3))
def test_a_fold_is_used_as_it_was_given_whatever_the_seed(order, cuts):
    *parts, _unused = np.split(np.array(order), sorted(cuts))
    data = rx.Data.from_arrays(X, Y, folds=[OTHER, parts])
    assert rows(data, 1, seed=order[0]) == [set(part) for part in parts]


def test_validation_is_drawn_from_training_unless_it_is_given():
    data = rx.Data.from_arrays(X, Y, folds=KFold(3).split(X))
    train, validation, test = rows(data, 1)
    assert test == set(range(10, 20)) and train | validation == set(range(30)) - test
    assert validation and validation != rows(data, 1, seed=1)[1]
    train, validation, test = rows(data, None)
    assert train | validation == set(range(30)) and not test


def test_folds_are_compared_by_content():
    folds = [OTHER, (range(10, 30), range(10))]
    as_loaded = [[np.array(part, float)[::-1] for part in fold] for fold in folds]
    assert rx.Data("a.csv", folds=folds) == rx.Data("a.csv", folds=as_loaded)
    assert rx.Data("a.csv", folds=folds) != rx.Data("a.csv", folds=folds[::-1])


def test_a_tables_rows_keep_their_numbers_past_one_without_a_target():
    frame = pd.DataFrame(X).assign(y=np.where(np.arange(30) == 3, np.nan, X[:, 0] * 2))
    fold = range(4, 20), [0, 1], range(20, 30)
    assert rows(rx.Data(frame, target="y", folds=[fold, fold])) == [*map(set, fold)]
    with pytest.raises(rx.InputError, match="row 3, which is not among the data's 29 labelled"):
        rows(rx.Data(frame, target="y", folds=[OTHER, fold]))


def test_files_go_by_their_paths(tmp_path):
    names = [f"{'ab'[number % 2]}/{number}é.png" for number in range(8)]
    for name, pixels in zip(names, np.random.default_rng(0).random((8, 9, 9)), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.uint8(255 * pixels)).save(tmp_path / name)
    fold = names[:4], names[4:6], names[6:]
    assert places(rx.Data(tmp_path, folds=[fold, fold[::-1]])) == [*map(set, fold)]
    with pytest.raises(rx.InputError, match=r"ambiguous.*\.png"):
        places(rx.Data(tmp_path, folds=[([0, 1], [2])] * 2))


@pytest.mark.parametrize(("copies", "lost"), [("separate", {0, 1}), ("keep", set())])
def test_what_would_leak_leaves_training_and_the_test_part_stays_whole(copies, lost):
    x, y, groups = X.copy(), Y.copy(), np.arange(30)
    x[0], y[0], groups[1] = x[29], y[29], 28
    fold = range(15), range(15, 20), range(20, 30)
    data = rx.Data.from_arrays(x, y, groups=groups, folds=[fold, fold], copies=copies)
    assert rows(data) == [set(fold[0]) - lost, *map(set, fold[1:])]
    (note,) = split_notes(load(data), data)
    assert "2 examples" in note and ("left out" in note) == bool(lost)


@pytest.mark.parametrize(
    ("fold", "message"),
    [
        (([0, 1, 2], [2, 3]), "row 2 twice, in train and test"),
        (([0, 1], [2, 2], [3]), "row 2 twice, in validation"),
        (([0, 1], []), "nothing to test on"),
        (([0, 1], ["a.png"]), "both row numbers and paths"),
        (([0.5, 1], [2]), "lists of row numbers"),
        ((Y > 0, Y == 0), "lists of row numbers"),
        (([0, [1]], [2]), "lists of row numbers"),
        ([0, 1, 2], "lists of row numbers"),
        (range(5), r"must be \(train, test\)"),
        ((range(1, 21), range(21, 31)), "row 30, which is not among"),
        ((range(20), [-1]), "row -1, which is not among"),
    ],
)
def test_a_faulty_fold_is_refused(fold, message):
    with pytest.raises(rx.InputError, match=message):
        rows(rx.Data.from_arrays(X, Y, folds=[fold, OTHER]))


def test_unshuffled_folds_of_sorted_classes_are_refused():
    data = rx.Data.from_arrays(X, np.arange(30) // 10, folds=KFold(3).split(X))
    with pytest.raises(rx.InputError, match="Fold 2 tests class 2, but has no such example"):
        rows(data, fold=2)


def test_one_fold_is_refused():
    with pytest.raises(rx.InputError, match="list 2 to 1,000 folds"):
        rx.Data("a.csv", folds=[OTHER])
