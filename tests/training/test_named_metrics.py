"""AUC, F1 and the metrics of regression, with their marks; and the decision rule."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from regulax.training import decisions, metrics
from regulax.training.tasks import Classification

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "experiments/benchmarks/metric_coverage.py")
RESULTS = BENCHMARK["results_of"]


def value(metric, logits, labels):
    """It checks that the marks come to the same."""
    results = np.asarray(RESULTS(metric)(np.float32(logits), labels))
    found = metric.value(results, labels)
    assert metric._means(metric.marks(results, labels), labels) == pytest.approx(found)
    return found


@given(st.integers(0, 999), st.sampled_from([2, 4]), st.sampled_from([0, 3]))
def test_auc_and_f1_match_scikit_learn(seed, classes, digits):
    rng = np.random.default_rng(seed)
    labels = np.r_[
        range(classes), rng.choice(classes, 60 - classes, p=softmax(-np.arange(classes)))
    ]
    logits = rng.normal(size=(60, classes)) + np.eye(classes)[labels]
    logits = logits.round(digits if classes == 2 else 5)  # so that some tie
    scores, predicted = softmax(logits, 1), logits.argmax(1)
    scores = np.float32(logits[:, 1]) - np.float32(logits[:, 0]) if classes == 2 else scores
    auc = reference.roc_auc_score(labels, scores, multi_class="ovr")
    f1 = reference.f1_score(labels, predicted, average="binary" if classes == 2 else "macro")
    judges = metrics.AUC(), metrics.F1(1 if classes == 2 else None)
    assert [value(own, logits, labels) for own in judges] == pytest.approx([auc, f1])


@pytest.mark.parametrize("classes", [2, 3])
def test_auc_ranks_predictions_that_all_round_to_certainty(classes):
    labels = np.arange(6) % 2
    logits = np.zeros((6, classes))
    logits[:, 1] = 40 + labels
    assert value(metrics.AUC(), logits, labels) == 1


@given(st.integers(0, 999), st.sampled_from([1e-9, 1, 1e9]))
def test_the_metrics_of_regression_match_scikit_learn_in_any_unit(seed, unit):
    labels, predicted = np.float32(np.random.default_rng(seed).normal(50, 2, (2, 40)) * unit)
    functions = reference.root_mean_squared_error, reference.mean_absolute_error, reference.r2_score
    expected = [function(np.float64(labels), np.float64(predicted)) for function in functions]
    judges = metrics.RMSE(), metrics.MAE(), metrics.R2()
    found = [value(own, predicted[:, None], labels) for own in judges]
    assert found == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("world", "index"),
    [
        (BENCHMARK[w][n], i)
        for w, n in [
            ("CLASSES", "Classes of 60, 25, 10 and 5%, 400 examples"),
            ("NUMBERS", "Normal errors, 60 examples"),
        ]
        for i in (0, 1, 2)
    ],
)
def test_an_interval_covers_and_is_not_idly_wide(world, index):
    found = BENCHMARK["coverage"](*world, world[0].metrics[index], 200, seeds=3, many=100_000)
    assert 0.91 < found < 1


@pytest.mark.parametrize(
    ("names", "sizes", "positive"),
    [
        ("01", [1, 9], 1),
        (["No", "Yes"], [1, 9], 1),
        (["fraud", "ok"], [1, 9], 0),
        ("12", [7, 3], 1),
    ],
)
def test_f1_is_that_of_the_class_that_says_yes_or_else_the_rarer(names, sizes, positive):
    assert Classification(2).metric("f1", names, np.array(sizes)).positive == positive


@pytest.mark.parametrize(("sureness", "prior", "lean"), [(1, 1, 1), (3, 1, 3), (1, 0, 0)])
def test_the_lean_makes_up_for_a_net_that_is_too_sure_or_reweighted(sureness, prior, lean):
    rng = np.random.default_rng(0)
    labels = np.int32(rng.random(20_000) < 0.05)
    odds = 1.5 * (rng.normal(size=len(labels)) + 1.5 * labels - 0.75) + prior * np.log(1 / 19)
    logits, rarities = np.c_[0 * odds, sureness * odds], decisions.rarities(labels, 2)
    found = jax.jit(lambda x: Classification(2).outcomes((), x, labels, rarities))(logits)
    predicted = np.asarray(found.predictions["predicted"])
    chosen = decisions.best_lean(metrics.BalancedAccuracy(), predicted, labels, 2)
    assert decisions.LEANS[chosen] == pytest.approx(lean, rel=0.15, abs=0.11)


def test_no_lean_favours_a_class_that_is_too_small_to_judge():
    found = decisions.rarities(np.repeat([0, 1, 2], [300, 30, 1]), 4)
    assert found == pytest.approx([0, np.log(10), 0, 0])
