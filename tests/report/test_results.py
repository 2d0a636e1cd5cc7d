"""The numbers in the frames."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

from regulax import report
from regulax.errors import InputError

INTERVALS = ["difference_low", "difference_high", "p_holm", "joint_low", "joint_high"]


def rows(results):
    return results.table.set_index("arm")


def by_seed(results, column="test_accuracy"):
    return results.runs.pivot(index="seed", columns="arm", values=column)


def width(row):
    return row.joint_high - row.joint_low


def test_the_table_matches_scipy_and_statsmodels(study):
    results = study.arm("baseline", 0.8).arm("a", 0.9).arm("b", 0.81).arm("c", 0.7).read()
    table, scores = rows(results), by_seed(results)
    tests = {arm: stats.ttest_rel(scores[arm], scores.baseline) for arm in "abc"}
    for arm, test in tests.items():
        row = table.loc[arm]
        assert row.test_accuracy == pytest.approx(scores[arm].mean())
        assert row.test_accuracy_sd == pytest.approx(scores[arm].std())
        assert row.difference == pytest.approx((scores[arm] - scores.baseline).mean())
        assert (row.difference_low, row.difference_high) == pytest.approx(
            test.confidence_interval()
        )
        assert row.joint_low < row.difference_low < row.difference_high < row.joint_high
        assert row.gap == pytest.approx((by_seed(results, "train_accuracy") - scores)[arm].mean())
    others = table.drop("baseline")
    for adjusted, plain in (
        ("p_holm", [t.pvalue for t in tests.values()]),
        ("joint_p_holm", others.joint_p),
    ):
        assert list(others[adjusted]) == pytest.approx(multipletests(plain, method="holm")[1])
    assert list(table.outcome) == ["reference", "better", "unclear", "worse"]
    assert results.finished and results.failures == 0


def test_differences_follow_each_settings_metric_and_accuracy_stays_accuracy(new_study):
    study = new_study(counts=(90, 10))
    majority, even = np.arange(100) < 90, np.arange(100) % 10 < 8
    for metric in ("accuracy", "balanced_accuracy"):
        study.arm("baseline", correct=[majority] * 5).arm("even", correct=[even] * 5)
        study.setting(metric, metric=metric)
    table = study.read().table.query("arm == 'even'")
    assert list(table.difference) == pytest.approx([0.8 - 0.9, 0.8 - 0.5])
    assert list(table.test_accuracy) == pytest.approx([0.8, 0.8])


def test_lost_runs_are_left_out_of_means_and_pairs(study):
    study.arm("baseline", 0.7, status={0: "failed"})
    results = study.arm("shaky", 0.95, status={1: "diverged", 2: "missing"}).read()
    row, scores = rows(results).loc["shaky"], by_seed(results)
    assert (row.n, row.planned, row.pairs, row.diverged, row.failed) == (3, 5, 2, 1, 0)
    assert row.test_accuracy == pytest.approx(scores.shaky[[0, 3, 4]].mean())
    assert row.difference == pytest.approx((scores.shaky - scores.baseline)[[3, 4]].mean())
    assert row.outcome == "incomplete"
    assert results.runs.query("status != 'ok'").test_accuracy.isna().all()
    assert (len(results.runs), results.failures, results.finished) == (9, 2, False)


STATES = st.sampled_from(["ok"] * 5 + ["diverged", "failed", "missing"])


@given(st.lists(st.lists(STATES, min_size=3, max_size=3), min_size=1, max_size=4), st.booleans())
def test_any_mix_of_states_is_counted_and_never_praised(new_study, states, tested):
    study = new_study(seeds=3, counts=(40, 40), epochs=1)
    for index, own in enumerate(states):
        levels = {"a": index % 2 == 1, "b": index > 1}
        study.arm(str(index), 0.2 + index / 4, status=dict(enumerate(own)), levels=levels)
    results = study.read(tested=tested)
    assert list(results.table.n) == [own.count("ok") for own in states]
    for row, own in zip(results.table[1:].itertuples(), states[1:], strict=True):
        assert row.pairs == sum(pair == ("ok", "ok") for pair in zip(own, states[0], strict=True))
        assert np.isnan(row.p_holm) == (row.pairs < 2)
        assert (row.outcome == "incomplete") == bool({"diverged", "failed"} & set(own))
    assert results.verdict and "nan" not in str(results) + results._repr_html_()


def test_identical_arms_differ_by_exactly_nothing(study):
    row = rows(study.arm("baseline").copy("same").read()).loc["same"]
    assert list(row[["difference", *INTERVALS]]) == [0, 0, 0, 1, 0, 0]
    assert row.outcome == "identical"


def test_one_example_gained_in_every_seed_proves_nothing(study):
    right = np.arange(300) < 240
    study.arm("baseline", correct=[right] * 5).arm("lucky", correct=[np.arange(300) < 241] * 5)
    row = rows(study.read()).loc["lucky"]
    assert row.difference_low < 1 / 300 < row.difference_high
    assert row.p_holm > 0
    assert row.outcome == "unclear"


def test_one_seed_gives_a_difference_and_no_interval(new_study):
    row = rows(new_study(seeds=1).arm("baseline", 0.5).arm("a", 0.9).read()).loc["a"]
    assert row.difference > 0.3
    assert row[[*INTERVALS, "test_accuracy_sd"]].isna().all()


def test_an_untested_study_shows_validation_even_if_records_hold_test_scores(study):
    results = study.arm("baseline", 0.7).arm("a", 0.9).read(tested=False)
    row, scores = rows(results).loc["a"], by_seed(results, "validation_accuracy")
    assert row.difference == pytest.approx((scores.a - scores.baseline).mean())
    assert row.split == "validation" and set(results.classes.split) == {"validation"}
    assert np.isnan(row.joint_low) and row.difference_low > 0
    for frame in (results.table, results.runs):
        assert frame.filter(regex="^test_").isna().all().all()
    assert results.record("a", 0).test is None


def test_a_fixed_validation_set_allows_the_joint_interval(study):
    for name, accuracy in (("baseline", 0.7), ("a", 0.9)):
        study.arm(name, record={"validation": study.scores(study.draw(accuracy, name))})
    assert 0 < rows(study.read(tested=False)).loc["a"].joint_low < 0.2


def test_other_examples_are_not_paired(study):
    right = [study.draw(0.8, seed) for seed in study.seeds]
    study.arm("baseline", correct=right).arm("same", correct=right)
    results = study.arm("other", correct=right, examples="other").read()
    table = rows(results)
    assert width(table.loc["other"]) > 4 * width(table.loc["same"])
    assert "paired by seed only: other." in " ".join(str(results).split())


def test_copies_of_an_example_do_not_narrow_the_joint_interval(new_study):
    def joint(copies, groups):
        study = new_study(counts=(30 * copies, 30 * copies))
        for name, start in (("baseline", 0), ("a", 10)):
            right = np.roll(np.arange(60) < 40, start)
            study.arm(name, correct=[np.repeat(right, copies)] * 5)
        return width(
            rows(study.setting(groups={"fixed": groups} if groups else {}).read()).loc["a"]
        )

    grouped = joint(10, np.repeat(range(60), 10).tolist())
    assert grouped == pytest.approx(joint(1, None), rel=0.1)
    assert grouped > 3 * joint(10, None)


def test_groups_are_not_applied_to_other_examples(study):
    study.arm("baseline").arm("a").arm(
        "other", examples="other", changes={"data": {"code": "other"}}
    )
    table = rows(study.setting(groups={"fixed": [index // 3 for index in range(300)]}).read())
    assert list(table.outcome) == ["reference", "unclear", "unknown"]


def factorial(study, without=(), status=None):
    for on in itertools.product([False, True], repeat=3):
        name = "+".join(itertools.compress("abc", on)) or "baseline"
        accuracy = 0.6 + 0.2 * on[0] + 0.1 * on[1] - 0.2 * on[0] * on[1]
        if name not in without:
            levels = dict(zip("abc", on, strict=True))
            study.arm(name, accuracy, levels=levels, status=(status or {}).get(name, ()))
    return study.arm("recipe", 0.99).read()


def test_effects_match_a_regression_within_each_seed(study):
    results = factorial(study)
    runs = results.runs.query("arm != 'recipe'")
    runs = runs.assign(**{f: [(f in arm.split("+")) - 0.5 for arm in runs.arm] for f in "abc"})
    fits = [ols("test_accuracy ~ a * b * c", own).fit().params for _, own in runs.groupby("seed")]
    assert len(results.effects) == 6
    for row in results.effects.itertuples():
        values = [fit[row.effect.replace(" \N{MULTIPLICATION SIGN} ", ":")] for fit in fits]
        test = stats.ttest_1samp(values, 0)
        assert (row.difference, row.p) == pytest.approx((np.mean(values), test.pvalue))
        assert (row.difference_low, row.difference_high) == pytest.approx(
            test.confidence_interval()
        )
    for adjusted, plain in (("p_holm", "p"), ("joint_p_holm", "joint_p")):
        expected = multipletests(results.effects[plain], method="holm")[1]
        assert list(results.effects[adjusted]) == pytest.approx(expected)
    assert any(sentence.startswith("Clear interactions") for sentence in results.verdict)


def test_a_partial_factorial_compares_only_arms_that_match(study):
    results = factorial(study, without=["a+b", "a+c", "a+b+c"])
    effects, means = results.effects.set_index("effect"), by_seed(results).mean()
    assert list(effects.backgrounds) == [1, 2, 2, 1]
    assert effects.difference["a"] == pytest.approx(means["a"] - means["baseline"])
    assert effects.difference.iloc[-1] == pytest.approx(
        means["b+c"] - means["b"] - means["c"] + means["baseline"]
    )


def test_no_effect_is_praised_when_a_combination_never_trains(study):
    results = factorial(study, status={"a+c": dict.fromkeys(range(5), "diverged")})
    assert set(results.effects.outcome) == {"incomplete"}


def test_a_sweep_has_no_effects(study):
    assert study.arm("0", levels={"rate": 0}).arm("1", levels={"rate": 1}).read().effects.empty


def test_another_reference_turns_the_difference_round(study):
    forward = rows(study.arm("baseline", 0.7).arm("a", 0.9).read()).loc["a"]
    backward = rows(study.read(reference="a")).loc["baseline"]
    assert (backward.difference, backward.joint_high) == (-forward.difference, -forward.joint_low)
    with pytest.raises(InputError, match=r"'b' is no arm.*'baseline', 'a'"):
        study.read(reference="b")


def test_records_history_and_classes(new_study):
    study = new_study(seeds=2, counts=(4, 0, 2), epochs=3)
    right = [[1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 1, 0]]
    results = study.arm("a", correct=right).setting("x").arm("a").setting("y").read()
    assert results.record("a", 1, "x").test.correct.tolist() == right[1]
    assert list(results.classes.accuracy[:3]) == pytest.approx([5 / 8, np.nan, 1 / 4], nan_ok=True)
    assert list(results.history.epoch) == [1, 2, 3] * 4
    for arguments in (("a", 1), ("a", 1, "z"), ("b", 1, "x"), ("a", 2, "x")):
        with pytest.raises(InputError):
            results.record(*arguments)


def test_a_folder_without_a_study_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no study"):
        report.read(tmp_path)


@pytest.mark.slow
def test_a_report_needs_neither_jax_nor_pyplot(new_study):
    path = new_study(seeds=2).arm("baseline").arm("a").read().path
    code = (
        "import sys; from regulax import report; report.write(report.read(sys.argv[1]));"
        "assert not {'jax', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert (path / "report.html").exists()
