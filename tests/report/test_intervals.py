import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import balanced_accuracy_score
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

from regulax.report.intervals import (
    Interval,
    Noise,
    example_noise,
    example_weights,
    holm,
    seed_noise,
)

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "experiments/benchmarks/coverage.py"))


@given(st.lists(st.integers(-120, 120), min_size=2, max_size=12).filter(lambda v: len(set(v)) > 1))
def test_the_interval_over_seeds_is_students(counts):
    values = np.array(counts) / 120
    ours = Interval(values.mean(), (seed_noise(values, step=1 / 120),))
    theirs = stats.ttest_1samp(values, 0)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval()))
    assert ours.p == pytest.approx(theirs.pvalue)


def test_seeds_that_agree_count_as_one_example_apart():
    agreeing = np.array([0.85, 0.86, 0.87]) - np.array([0.84, 0.85, 0.86])  # equal up to rounding
    nearly = np.array([0.01, 0.01, 0.02])
    assert seed_noise(agreeing, 0.01).variance == pytest.approx(seed_noise(nearly, 0.01).variance)


@settings(max_examples=8)  # statsmodels collects garbage on every call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=10))
def test_holm_matches_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_holm_counts_a_comparison_that_gave_no_p():
    assert holm([0.02, np.nan, 0.01]) == pytest.approx([0.04, np.nan, 0.03], nan_ok=True)


@given(st.floats(0.001, 0.2), st.floats(1e-5, 1e-2), st.floats(1e-5, 1e-2), st.integers(1, 9))
def test_the_joint_p_is_the_level_at_which_the_interval_reaches_zero(mean, first, second, freedom):
    joint = Interval(mean, (Noise(first, freedom), Noise(second, 99)))
    assert joint.margin(joint.p) == pytest.approx(mean, rel=1e-6)
    assert joint.p >= Interval(mean, joint.noises[:1]).p


def test_example_noise_is_the_variance_component_of_a_two_way_anova():
    rng = np.random.default_rng(0)
    outcomes = np.sign(np.round(rng.normal(size=40) + 0.5 * rng.normal(size=(4, 40))))
    seed, example = np.indices(outcomes.shape).reshape(2, -1)
    frame = pd.DataFrame({"y": outcomes.ravel(), "seed": seed, "example": example})
    squares = sm.stats.anova_lm(ols("y ~ C(seed) + C(example)", frame).fit())["mean_sq"]
    noise = example_noise(outcomes, np.full(40, 1 / 40))
    component = (squares["C(example)"] - squares["Residual"]) / outcomes.size
    assert noise.variance == pytest.approx(component + 2 / 40**2)
    assert noise.freedom == pytest.approx(39)


def test_groups_give_the_cluster_robust_variance():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(12) * 7 - 20, 5))
    outcomes = (np.sin(groups) + rng.normal(size=60) > 0).astype(float)
    fit = sm.OLS(outcomes, np.ones(60)).fit(cov_type="cluster", cov_kwds={"groups": groups + 20})
    noise = example_noise(outcomes[None], np.full(60, 1 / 60), groups)
    assert noise.variance == pytest.approx(fit.bse[0] ** 2 + 2 / 60**2)
    assert noise.freedom == pytest.approx(11)
    assert example_noise(outcomes[None], np.full(60, 1 / 60), [3] * 60) is None


def test_weights_give_balanced_accuracy_without_absent_classes():
    labels = np.repeat([0, 2, 3], [12, 5, 3])
    right = np.random.default_rng(0).random(20) < 0.6
    expected = balanced_accuracy_score(labels, np.where(right, labels, np.where(labels, 0, 2)))
    assert right @ example_weights([12, 0, 5, 3], balanced=True) == pytest.approx(expected)


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("world", BENCHMARK["WORLDS"])
def test_both_intervals_hold_their_level(world, seeds):
    repeats = 400
    plain, joint, _ = BENCHMARK["coverage"](BENCHMARK["WORLDS"][world], seeds, repeats)
    assert min(plain, joint) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / repeats)


def test_more_seeds_alone_make_equal_arms_look_different():
    world = BENCHMARK["WORLDS"]["equal arms, 120 examples"]
    _, joint, plain_on_new_data = BENCHMARK["coverage"](world, 10, 400)
    assert plain_on_new_data < 0.75
    assert joint < 0.995  # it is not right merely by being wide
