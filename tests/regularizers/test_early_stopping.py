import math
from unittest import mock

import keras
import numpy as np
import pytest
import tiny
from hypothesis import given, settings, strategies as st

import regulax as rx
from regulax.data import Part
from regulax.training.metrics import Accuracy, BalancedAccuracy, LogLoss
from regulax.training.run import Run
from regulax.training.stopping import decider


def follow(method, values, every=1, warmup=0):
    """The epoch at which training ends, and the one whose weights are kept."""
    kept, decide = None, decider([method], Accuracy(), warmup)
    for count in range(1, len(values) + 1):
        epochs = [every * number for number in range(1, count + 1)]
        stop, keep = decide({"epoch": epochs, method.monitor: values[:count]})
        kept = epochs[-1] if keep else kept
        if stop:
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


@pytest.mark.parametrize(("patience", "expected"), [(0, 6), (2, 7)])
def test_patience_starts_after_the_warm_up(patience, expected):
    assert follow(rx.EarlyStopping(patience=patience), [*range(20)], warmup=5) == (expected, 1)


def test_a_run_learns_the_warm_up_from_its_schedule(tmp_path, no_figures):
    how = tiny.training(optimizer=rx.Adam(1e-3, schedule=rx.WarmupCosine(0.5)), epochs=12)
    study = tiny.study({"a": rx.EarlyStopping(patience=1, min_delta=9)}, training=how, seeds=1)
    assert tiny.run(study, tmp_path).record("a", 0).epochs_trained == 7


@pytest.mark.parametrize("metric", [BalancedAccuracy(), LogLoss()])
def test_the_tuned_rule_watches_the_studys_metric_in_its_direction(metric):
    decide = decider([rx.EarlyStopping.tuned(patience=1)], metric, 0)
    stop, keep = decide({"epoch": [1, 2], f"validation_{metric.name}": [0.5, 0.6]})
    assert keep == metric.higher_is_better != stop


def test_each_row_of_the_history_is_read_once():
    class Counted(float):
        reads = 0

        def __rmul__(self, other):
            Counted.reads += 1
            return other * float(self)

    follow(rx.EarlyStopping(patience=500), [Counted(1)] * 300)
    assert Counted.reads <= 2 * 300


def test_the_halves_that_judge_a_stop_part_no_group():
    groups = np.repeat([7, 3, 9, 4], [5, 1, 3, 3])
    part = Part(np.arange(12), np.arange(12) % 2)
    first, second = Run.halves.func(mock.Mock(validation=part, validation_groups=groups))
    assert sorted([*first, *second]) == list(range(12))
    assert len(set(groups[first])) == len(set(groups[second])) == 2
