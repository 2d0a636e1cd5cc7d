"""What a run's monitor makes of made-up logs and outcomes. Nothing here trains."""

import numpy as np
import pytest
import tiny
from hypothesis import given, strategies as st

import regulax as rx
from regulax.data import Part
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.metrics import Accuracy
from regulax.training.monitor import Monitor, totals_of
from regulax.training.run import Run
from regulax.training.step import Log
from regulax.training.stopping import decider, replay
from regulax.training.tasks import Classification, Outcomes

((ONE_STEP,),) = totals_of(Log(*np.ones((4, 1, 1)), {}), [0, 1])


def run_of(count, epochs, *rules):
    """With `count` validation examples of one class, whose halves are the even and the odd."""
    blueprint, leaves = Blueprint.of(tiny.MODEL, tiny.TRAINING, [], Classification(2), (1,), "f4")
    values = RunValues.of(0, count, epochs, 1.0, 0.0, 1.0, leaves)
    part = Part(np.arange(count), np.zeros(count, int))
    return Run(blueprint, values, rules, "fixed", 1, 0, part, part, part.rows, Accuracy())


def observe(monitor, stretches, table):
    """The weights are the epoch, and so is every prediction."""
    table, epochs = np.array(table, float), [epoch for _, epoch in stretches if epoch]
    predictions = {"epoch": np.repeat(epochs, table.shape[1]).reshape(table.shape)}
    results = dict.fromkeys(Classification.tracked, table)
    outcomes = Outcomes(results, predictions, np.ones(table.shape, bool))
    if (row := monitor.observe(stretches, {"validation": outcomes}, {})) is not None:
        monitor.kept = epochs[row]


def watched(rule, table, visit=2):
    """`table` has a row of results for each epoch."""
    monitor = Monitor(run_of(len(table[0]), len(table), rule))
    for first in range(0, len(table), visit):
        rows = table[first : first + visit]
        observe(monitor, [(ONE_STEP, first + 1 + n) for n in range(len(rows))], rows)
    return monitor


def test_a_row_weighs_losses_by_examples_and_the_rest_by_steps():
    monitor = Monitor(run_of(2, 2))
    steps = np.array([[4, 4, 2, 7], [1, 2, 9, 7], [0, 1, 3, 7], [1, 2, 6, 7]])[:, None]
    (totals,) = totals_of(Log(*steps, {"a/b": 2 * steps[3]}), [0, 2, 3])
    observe(monitor, [(totals[0], 0), (totals[1], 1), (ONE_STEP, 2)], np.zeros((2, 2)))
    found = [monitor.notes.history[n] for n in ("objective", "penalty", "gradient_norm", "a/b")]
    assert found == [[3, 1], [1, 1], [3, 1], [6]]


@given(st.integers(0, 1000), st.integers(2, 12), st.integers(0, 4))
def test_the_length_of_visits_changes_no_bit(seed, visit, patience):
    table = np.random.default_rng(seed).random((12, 37))
    one, other = (watched(rx.EarlyStopping(patience=patience), table, n) for n in (1, visit))
    assert (one.notes, one.kept) == (other.notes, other.kept)
    np.testing.assert_equal(tuple(one.crossed), tuple(other.crossed))


def test_each_half_is_scored_at_the_epoch_that_the_other_chose():
    monitor = watched(rx.EarlyStopping(), [[1, 9], [4, 4], [9, 2]])
    assert monitor.kept == 2
    assert monitor.crossed.predictions["epoch"].tolist() == [3, 1]


def test_a_half_that_has_stopped_does_not_choose_again():
    rule = rx.EarlyStopping(patience=1)
    monitor = watched(rule, [[5, 9], [6, 6], [1, 3]])
    assert monitor.crossed.predictions["epoch"].tolist() == [3, 1]
    seen = monitor.notes.rulings
    assert [len(own) for own in seen.decisions] == [3, 2, 3]
    assert replay([rule], Accuracy(), monitor.notes.history, seen) == seen.decisions


def test_the_best_of_many_guesses_is_flattered_and_the_crossed_score_is_not():
    """Every result is a fair coin of its own, so an honest mean has a known standard error."""
    runs, epochs, count = 50, 20, 20
    coins = np.random.default_rng(0).integers(0, 2, (runs, epochs, count))
    rule = rx.EarlyStopping("validation_accuracy", patience=epochs)
    monitors = [watched(rule, table) for table in coins]
    best = np.mean([own[monitor.kept - 1] for own, monitor in zip(coins, monitors, strict=True)])
    crossed = np.mean([monitor.crossed.results["accuracy"] for monitor in monitors])
    # The halves of a run may choose the same epoch, which at most doubles the variance.
    error = 0.5 * (2 / (runs * count)) ** 0.5
    assert crossed == pytest.approx(0.5, abs=4 * error) and best > 0.5 + 8 * error


@pytest.mark.parametrize("first", [(False, False), (False, True), (True, False), (True, True)])
def test_any_rule_stops_a_run_and_all_must_agree_to_keep_its_weights(first):
    class Fixed(rx.Regularizer):
        decision: tuple[bool, ...] = (False, True)

        def stopping(self, history):
            return rx.Decision(*self.decision)

    assert decider([Fixed(first), Fixed()], Accuracy(), 0)({}) == first
