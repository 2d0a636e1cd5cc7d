import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings, strategies as st
from scipy import stats
from sklearn.metrics import balanced_accuracy_score
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

from regulax.stats.intervals import Interval, Noise, holm, seed_noise
from regulax.stats.marks import Marks, Scoring, scoring_for, too_small
from regulax.stats.paired import Tally, contrast, detectable, margin_with
from regulax.stats.samples import sample_of

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "experiments/benchmarks/coverage.py"))


def marks(values, labels=None, groups=None):
    count = np.arange(len(values))
    return Marks(
        values, count * 0 if labels is None else labels, count if groups is None else groups
    )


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
    noise = Tally([marks(row) for row in outcomes], Scoring()).lasting()
    component = (squares["C(example)"] - squares["Residual"]) / outcomes.size
    assert noise.variance == pytest.approx(component + 2 / 40**2)
    assert noise.freedom == pytest.approx(39)


def test_groups_give_the_cluster_robust_variance():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(12) * 7 - 20, 5))
    outcomes = (np.sin(groups) + rng.normal(size=60) > 0).astype(float)
    fit = sm.OLS(outcomes, np.ones(60)).fit(cov_type="cluster", cov_kwds={"groups": groups + 20})
    noise = Tally([marks(outcomes, groups=groups)], Scoring()).whole()
    unseen = 2 * (pd.Series(outcomes).groupby(groups).mean() ** 2).mean() / 12**2
    assert noise.variance == pytest.approx(fit.bse[0] ** 2 + unseen)
    assert noise.freedom == pytest.approx(11)
    assert Tally([marks(outcomes, groups=groups // 14)], Scoring()).is_thin


def test_comparisons_share_a_sample_only_on_the_same_examples():
    groups, scoring = np.arange(40), Scoring()
    sample = sample_of([marks(np.zeros(40), groups=groups)], scoring)
    assert sample_of([marks(np.ones(40))], scoring) is sample
    assert sample_of([marks(np.ones(40))], Scoring(balanced=True)) is not sample
    groups //= 2
    assert Tally([marks(np.ones(40), groups=groups)], scoring).groups == pytest.approx(20)


def test_weights_give_balanced_accuracy_without_absent_classes():
    labels = np.repeat([0, 2, 3], [12, 5, 3])
    right = np.random.default_rng(0).random(20) < 0.6
    expected = balanced_accuracy_score(labels, np.where(right, labels, np.where(labels, 0, 2)))
    assert Scoring(balanced=True).score(marks(right, labels)) == pytest.approx(expected)


def test_folds_that_lack_a_class_still_average_to_balanced_accuracy():
    labels = np.r_[np.zeros(94, int), np.ones(6, int)]
    right = np.random.default_rng(0).random(100) < 0.6
    folds = [marks(right, labels).among(np.arange(fold, 100, 10)) for fold in range(10)]
    expected = balanced_accuracy_score(labels, np.where(right, labels, 1 - labels))
    assert np.mean([*map(scoring_for(folds, Scoring(True)).score, folds)]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("counts", "small"),
    [([100, 99, 1], (2,)), ([3] * 15, ()), ([500] * 50 + [2], ()), ([200, 0, 5], ())],
)
def test_a_class_is_too_small_where_one_example_would_decide(counts, small):
    assert too_small(np.array(counts)) == small


def test_folds_that_differ_by_more_than_their_examples_get_nadeau_and_bengios_interval():
    means = np.array([0.0, 0.1, 0.5, 0.9, 0.3])
    folds = [
        marks(np.full(4000, m), groups=4000 * k + np.arange(4000)) for k, m in enumerate(means)
    ]
    margin = stats.t.ppf(0.975, 4) * np.sqrt((1 / 5 + 1 / 4) * means.var(ddof=1))
    found = contrast(means, [folds], Scoring(), step=1 / 4000)
    assert found.joint.margin() == pytest.approx(margin, rel=1e-3)


@pytest.mark.parametrize("seeds", [3, 10])
@pytest.mark.parametrize("world", BENCHMARK["WORLDS"])
def test_the_interval_holds_its_level(world, seeds):
    repeats = 300
    joint, _ = BENCHMARK["coverage"](BENCHMARK["WORLDS"][world], seeds, repeats)
    assert joint > 0.95 - 3 * np.sqrt(0.95 * 0.05 / repeats)


@pytest.mark.parametrize("world", ["equal arms, 120 examples", "balanced, classes of 200, 30, 10"])
def test_it_is_not_right_merely_by_being_wide(world):
    joint, seeds_alone = BENCHMARK["coverage"](BENCHMARK["WORLDS"][world], 10, 600)
    assert seeds_alone < 0.75 < joint < 0.99


@pytest.mark.parametrize("world", ["equal arms, 40 examples", "seeds dominate"])
def test_the_margin_promised_for_more_seeds_is_what_they_give(world):
    rng, world = np.random.default_rng(0), BENCHMARK["WORLDS"][world]
    promised = [margin_with(BENCHMARK["simulate"](world, 5, rng), 20) for _ in range(100)]
    found = [BENCHMARK["simulate"](world, 20, rng).joint.margin() for _ in range(100)]
    assert np.median(promised) == pytest.approx(np.median(found), rel=0.15)


def test_what_data_can_show_follows_the_usual_formula_for_power():
    expected = (stats.norm.isf(0.025 / 8) + stats.norm.ppf(0.8)) * np.sqrt(0.1 / 400)
    assert detectable([marks(np.zeros(400))] * 5, Scoring(), 8) == pytest.approx(expected)
    assert detectable([marks(np.zeros(9))] * 5, Scoring(), 8) == np.inf


@pytest.mark.parametrize("folds", [2, 5])
def test_the_interval_holds_its_level_over_folds_that_share_training_data(folds):
    world, repeats = BENCHMARK["Ridge"](100, 60, 0.5, (1e-3, 10.0)), 400
    corrected, plain = BENCHMARK["fold_coverage"](world, folds, repeats)
    assert corrected > max(plain, 0.95 - 2 * np.sqrt(0.95 * 0.05 / repeats))


def test_the_interval_holds_its_level_where_folds_test_each_example_many_times():
    world, repeats = BENCHMARK["Ridge"](100, 60, 0.5, (1e-3, 10.0)), 150
    (held,) = BENCHMARK["overlap_coverage"](world, (40, 0.25), repeats)
    assert held >= 0.95
