import dataclasses

import numpy as np
import pytest
from hypothesis import given, strategies as st

from regulax.data import Data, load, split, split_notes, standardization
from regulax.data.splits import suits_folds
from regulax.errors import InputError


def numbered(y, **options):
    """Each example's one feature is its position."""
    return Data.from_arrays(np.arange(len(y)), y, **options)


def positions(data, seed=0):
    dataset = load(data)
    parts = vars(split(dataset, data, seed)).values()
    return [dataset.inputs[part.rows, 0].astype(int) for part in parts]


def test_sorted_classes_are_stratified_and_mixed():
    data = numbered(np.repeat(range(5), 20), x_test=[-1], y_test=[0])
    parts = split(load(data), data, 0)
    assert np.bincount(parts.validation.labels).tolist() == [4] * 5
    assert sorted([*parts.train.rows, *parts.validation.rows]) == list(range(100))
    assert np.count_nonzero(np.diff(parts.train.labels)) > 40
    assert parts.train.rows.dtype == parts.train.labels.dtype == np.int32


def test_only_the_test_set_is_the_same_for_all_seeds_and_options():
    data = numbered(np.arange(100) % 2)
    _, validation, test = positions(data)
    assert len(test) == 20
    assert set(positions(data, 2**70)[1]) != set(validation)
    for change in ({}, {"validation": 0}, {"per_class": 5}, {"label_noise": 0.5}):
        np.testing.assert_array_equal(positions(dataclasses.replace(data, **change), 7)[2], test)


def test_image_options_change_no_split(pictures):
    y = np.arange(40)  # a label per image shows which one each row is
    x = pictures(40, (9, 12, 3))
    changes = [{}, {"image_size": 5}, {"image_size": 7, "fit": "crop"}, {"color": "grey"}]
    orders = {tuple(load(Data.from_arrays(x, y, **change)).labels) for change in changes}
    assert len(orders) == 1


def test_images_that_differ_only_outside_the_crop_are_copies(pictures):
    x, y = pictures(4, (4, 40)), [0, 0, 1, 1]
    framed = x[:1].copy()
    framed[..., :5] = 0
    data = Data.from_arrays(x, y, x_test=framed, y_test=[0], image_size=4, fit="crop")
    assert load(data).left_out.sum() == 1


def test_the_datas_own_validation_is_used_as_it_is():
    data = numbered([0, 1] * 5, x_validation=[-1, -2, -3], y_validation=[0, 1, 1])
    for seed in range(3):
        train, validation, test = positions(data, seed)
        assert (len(train), set(validation), len(test)) == (8, {-1, -2, -3}, 2)
    assert len(positions(dataclasses.replace(data, validation=0))[1]) == 0
    assert list(map(len, positions(dataclasses.replace(data, per_class=3)))) == [4, 2, 2]


def test_per_class_counts_training_plus_validation():
    y = np.repeat([0, 1], [50, 200])
    train, validation, _ = positions(numbered(y, per_class=10))
    assert (np.bincount(y[train]).tolist(), np.bincount(y[validation]).tolist()) == ([8, 8], [2, 2])
    assert set(train) < set(positions(numbered(y, per_class=40))[0])
    assert set(train) != set(positions(numbered(y, per_class=10), seed=1)[0])
    with pytest.raises(InputError, match=r"per_class=41 .* class 0 has 40"):
        positions(numbered(y, per_class=41))


def test_label_noise_is_exact_uniform_and_spares_test():
    clean = numbered(np.arange(5000) % 4)
    dataset = load(clean)
    before, after = (split(dataset, dataclasses.replace(clean, label_noise=p), 3) for p in (0, 0.3))
    for name, fraction in (("train", 0.3), ("validation", 0.3), ("test", 0)):
        part = getattr(after, name)
        np.testing.assert_array_equal(part.rows, getattr(before, name).rows)
        assert (part.labels != dataset.labels[part.rows]).mean() == fraction
    shifts = np.bincount((after.train.labels - before.train.labels) % 4)[1:]
    np.testing.assert_allclose(shifts, 320, atol=50)


def test_each_seed_has_its_own_label_noise():
    data = numbered(np.arange(100) % 4, validation=0, label_noise=0.3)
    first, second = (split(load(data), data, seed).train for seed in (0, 1))
    np.testing.assert_array_equal(first.rows, second.rows)
    assert (first.labels != second.labels).any()


def test_test_labels_change_no_other_draw():
    x_test = [3, 4, -1, -2]  # two are copies of training examples
    options = {"x_test": x_test, "per_class": 10, "label_noise": 0.3}
    draws = []
    for y_test in ([0, 1, 2, 0], [2, 2, 1, 1]):
        data = numbered(np.arange(60) % 3, y_test=y_test, **options)
        parts = split(load(data), data, 5)
        labels = (parts.train.labels, parts.validation.labels)
        draws.append(np.concatenate([*positions(data, 5)[:2], *labels]))
    np.testing.assert_array_equal(*draws)


def test_copies_of_later_splits_are_left_out_and_counted():
    data = Data.from_arrays(
        [0, 1, 2, 3, 4, 5, 5],
        [0, 1, 0, 1, 0, 1, 1],
        x_validation=[1, 8, 9],
        y_validation=[1, 0, 1],
        x_test=[-0.0, 9],
        y_test=[1, 1],
    )
    assert [sorted(part) for part in positions(data)] == [[2, 3, 4, 5, 5], [1, 8], [0, 9]]
    assert load(data).notes == (
        "2 examples were left out of training for being identical to a test or validation example.",
        "1 example was left out of validation for being identical to a test example.",
        "2 examples form 1 set of copies; no split that regulax makes parts a set.",
        "Labels conflict in 1 set of identical examples.",
    )


def test_validation_that_repeats_test_is_drawn_from_training():
    held = {"x_validation": [-1, -2], "y_validation": [0, 1], "x_test": [-1, -2], "y_test": [0, 1]}
    validation = positions(numbered([0, 1] * 5, **held))[1]
    assert len(validation) == 2
    assert validation.min() >= 0


@pytest.mark.parametrize("key", ["patient", "patient_train"])
def test_a_group_in_test_is_left_out_of_training(tmp_path, key):
    np.savez(
        tmp_path / "a.npz",
        **{"x_train": range(8), "y_train": [0, 1] * 4, "patient_train": list("aabbccdd")},
        **{"x_test": [-1], "y_test": [0], "patient_test": ["b"]},
    )
    data = Data(tmp_path / "a.npz", groups=key)
    assert set(np.concatenate(positions(data)[:2])) == {0, 1, 4, 5, 6, 7}
    assert "2 examples were left out of training for sharing a group" in load(data).notes[0]


@given(st.integers(0, 2**32), st.integers(2, 4), st.integers(30, 200), st.floats(0.05, 0.6))
def test_groups_and_copies_never_straddle_whatever_the_order(seed, classes, groups, fraction):
    stream = np.random.default_rng(seed)
    x, y, group = (stream.integers(0, high, 200) for high in (2000, classes, groups))
    parts = positions(Data.from_arrays(x, y, groups=group, validation=fraction), seed)
    assert sorted(np.concatenate(parts)) == sorted(x)
    sides = [np.isin(x, part) for part in parts]
    assert sum(len(set(group[side])) for side in sides) == len(set(group))
    assert all(len(set(y[side])) == classes for side in sides)

    order = stream.permutation(200)
    renamed = Data.from_arrays(x[order], y[order], groups=-group[order], validation=fraction)
    np.testing.assert_array_equal(np.concatenate(positions(renamed, seed)), np.concatenate(parts))


def test_a_few_copies_leave_the_sizes_equal():
    x = np.concatenate([np.arange(100), np.arange(20)])
    data = Data.from_arrays(x, x % 2)
    assert {tuple(map(len, positions(data, seed))) for seed in range(20)} == {(76, 20, 24)}


def test_large_groups_are_validated_on_too():
    group = np.repeat(np.arange(10), np.tile([20, 30, 40, 45, 50], 2))
    data = numbered(group // 5, groups=group, x_test=[-1], y_test=[0])
    assert {g for seed in range(40) for g in group[positions(data, seed)[1]]} == set(range(10))


def test_three_large_groups_give_one_to_each_split():
    data = numbered([0, 1] * 30, groups=np.arange(60) // 20)
    assert list(map(len, positions(data))) == [20, 20, 20]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (numbered(["big"] * 9 + ["rare"]), r"training and test: class rare \(1 example\)"),
        (numbered(["big"] * 9 + ["rare"] * 2), r"and validation: class rare .* validation=0"),
        (numbered([0, 1] * 5, groups=[0, 1] * 5), "5 examples, all copies or of one group"),
        (numbered([0, 1], x_test=[1], y_test=[1]), "Nothing is left to train on in class 1"),
    ],
)
def test_a_class_too_small(data, message):
    with pytest.raises(InputError, match=message):
        positions(data)


def test_built_in_sets():
    from sklearn.datasets import load_digits

    for name in ("moons", "circles"):
        assert list(map(len, positions(Data(name)))) == [200, 50, 5000]
    digits = load(Data("digits"))
    assert digits.inputs.shape == (1797, 8, 8, 1)
    sevens = load_digits().images[load_digits().target == 7].sum(axis=0) / 16
    np.testing.assert_allclose(digits.inputs[digits.labels == 7, ..., 0].sum(axis=0), sevens)


@pytest.mark.parametrize(
    "x",
    [
        np.random.default_rng(0).integers(0, 256, (300, 20, 20, 3), np.uint8),
        np.random.default_rng(0).integers(0, 65536, (300, 5, 5), np.uint16),
        np.random.default_rng(0).normal([1e6, 0, -3], [1, 1e-6, 50], (300, 3)),
    ],
)
def test_standardization_matches_numpy(x):
    dataset, rows = load(Data.from_arrays(x, np.arange(300) % 2)), np.arange(1, 300, 2)
    values = (dataset.inputs[rows].astype(float) * dataset.scale).reshape(-1, dataset.shape[-1])
    mean, deviation = standardization(dataset, rows)
    np.testing.assert_allclose([mean, deviation], [values.mean(0), values.std(0)], rtol=1e-6)
    assert mean.dtype == deviation.dtype == np.float32


@pytest.mark.parametrize("level", [0, 0.1])
def test_standardization_sees_only_its_rows_and_survives_a_constant(level):
    x, y = np.full((6, 4, 4), level), [0, 1] * 3
    dataset = load(Data.from_arrays(x, y, x_validation=np.ones_like(x), y_validation=y))
    mean, deviation = standardization(dataset, np.arange(6))
    assert (mean, deviation) == (np.float32(level), 1)


@given(st.lists(st.integers(6, 30), min_size=2, max_size=4), st.integers(2, 6), st.integers(1, 3))
def test_folds_test_every_example_once_and_part_no_group(counts, folds, size):
    labels = np.repeat(range(len(counts)), np.multiply(counts, size))
    data = numbered(labels, groups=np.arange(len(labels)) // size, folds=folds)
    dataset = load(data)
    splits = [split(dataset, data, fold, fold) for fold in range(folds)]
    assert sorted(row for parts in splits for row in parts.test.rows) == list(range(len(labels)))
    by_class = np.array([np.bincount(parts.test.labels) for parts in splits])
    assert np.ptp(by_class, axis=0).max() <= size and np.ptp(by_class.sum(1)) <= size
    for parts in splits:
        groups = [set(dataset.groups_of(part.rows)) for part in vars(parts).values()]
        assert sum(map(len, groups)) == len(set.union(*groups)) == sum(counts)
    whole = split(dataset, data, 0, None)
    assert len(whole.train) + len(whole.validation) == len(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "0, or from 2"),
        ({"folds": 2.5}, "0, or from 2"),
        ({"folds": 21}, "need as many examples"),
        ({"folds": 2, "groups": [0] * 10 + [*range(1, 11)]}, "Too small to split"),
    ],
)
def test_impossible_folds_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        positions(numbered(np.repeat([0, 1], 10), **options))


@pytest.mark.parametrize(
    ("data", "suits"),
    [
        (numbered([0, 1] * 20), True),
        (numbered([0, 1] * 1250), False),
        (numbered([0, 1] * 20, x_test=[-1], y_test=[0]), False),
        (numbered([0] * 20 + [1] * 2), False),
    ],
)
def test_folds_suit_small_data_without_a_test_split(data, suits):
    assert suits_folds(load(data), data, 5) == suits


@pytest.mark.parametrize(
    ("own", "share", "expected", "note"),
    [
        (16, None, 124, "too small to choose with"),
        (16, 0.5, 308, "topped up from training to 308, as was asked"),
        (100, None, 100, None),
        (200, 0.1, 80, "replaced by a draw of 80"),
        (16, 0, 0, None),
    ],
)
def test_a_validation_split_is_as_large_as_asked_or_needed(own, share, expected, note):
    given = {"x_validation": -1 - np.arange(own), "y_validation": np.arange(own) % 2}
    data = numbered(np.arange(600) % 2, x_test=[1000], y_test=[0], validation=share, **given)
    train, validation, _ = positions(data)
    assert len(validation) == expected and not set(train) & set(validation)
    assert (validation < 0).sum() == own or expected < own
    assert [note in sentence for sentence in split_notes(load(data), data)] == [True] * bool(note)
