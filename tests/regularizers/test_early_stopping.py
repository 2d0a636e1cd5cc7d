import math
from unittest import mock

import keras
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regulax as rx


def follow(method, values, every=1):
    """The epoch at which training ends, and the one whose weights are kept."""
    kept = None
    for count in range(1, len(values) + 1):
        epochs = [every * number for number in range(1, count + 1)]
        decision = method.stopping({"epoch": epochs, method.monitor: values[:count]})
        kept = epochs[-1] if decision.keep else kept
        if decision.stop:
            break
    return epochs[-1], kept


@pytest.mark.parametrize(
    ("options", "values", "expected"),
    [
        ({"patience": 5}, [3, 1, 2], (3, 2)),
        ({"patience": 5}, [math.nan, 0.5, 0.3], (3, 3)),
        ({"patience": 3}, [1, 2, 2, 2, 0], (4, 1)),
        ({"patience": 2}, [1, 1, 1, 0], (3, 1)),
        ({"patience": 2, "restore_best_weights": False}, [1, 2, 3, 0], (3, 3)),
        ({"patience": 1, "monitor": "validation_accuracy"}, [0.1, 0.3, 0.2, 1], (3, 2)),
    ],
)
def test_cases(options, values, expected):
    assert follow(rx.EarlyStopping(**options), values) == expected


def test_patience_counts_epochs_and_not_evaluations():
    assert follow(rx.EarlyStopping(patience=10), [1, 2, 2, 2, 2], every=5) == (15, 5)


@settings(max_examples=200)
@given(
    values=st.lists(st.integers(0, 8).map(float), min_size=1, max_size=12),
    options=st.fixed_dictionaries(
        {
            "patience": st.integers(0, 4),
            "min_delta": st.sampled_from([0, 1, 1.5]),
            "mode": st.sampled_from(["min", "max"]),
            "baseline": st.sampled_from([None, 3.0]),
        }
    ),
)
def test_it_matches_keras(values, options):
    callback = keras.callbacks.EarlyStopping(restore_best_weights=True, **options)
    callback.set_model(model := mock.Mock(stop_training=False))
    callback.on_train_begin()
    for epoch, value in enumerate(values):
        callback.on_epoch_end(epoch, {"val_loss": value})
        if model.stop_training:
            break
    assert follow(rx.EarlyStopping(**options), values) == (epoch + 1, callback.best_epoch + 1)
