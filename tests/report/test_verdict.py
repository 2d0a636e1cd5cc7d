"""What the report says in words: the verdict, and the flags on tuning."""

import numpy as np
import pytest

from regulax.store.manifest import RangeEntry, TrialEntry


def said(results, opening):
    """The one sentence of the verdict that holds these words."""
    (sentence,) = [sentence for sentence in results.verdict if opening in sentence]
    return sentence


def trials(*scores):
    return [TrialEntry(values={"rate": i / 10}, runs=[], score=s) for i, s in enumerate(scores)]


def test_it_names_what_helped_what_hurt_and_what_is_open(study):
    results = study.arm("none", 0.8).arm("good", 0.93).arm("bad", 0.6).arm("level", 0.8).read()
    assert said(results, "Better than none").endswith(
        f"good (+{100 * results.table.difference[1]:.1f})."
    )
    assert "bad (-" in said(results, "Worse than none")
    assert "level" in said(results, "Cannot be told apart")
    assert "33.3% accuracy" in said(results, "Every arm beats guessing")


def test_the_verdict_rests_on_the_joint_interval(new_study):
    study, examples = new_study(seeds=10, counts=(60, 60)), np.arange(120)
    study.arm("baseline", correct=[examples < 90] * 10)
    study.arm("a", correct=[(examples >= 10) & (examples < 103 + s % 2) for s in range(10)])
    results = study.read()
    assert results.table.p_holm[1] < 1e-6
    assert said(results, "No arm is shown to be better")
    assert said(results, "takes more test data").startswith("For a,")


def test_it_asks_for_seeds_where_they_are_the_noise(new_study):
    study = new_study(seeds=3, counts=(1000, 1000))
    study.arm("baseline").arm("a", correct=[study.draw(a, a) for a in (0.79, 0.85, 0.92)])
    assert said(study.read(), "More seeds") == "More seeds may settle a."


def test_it_asks_for_seeds_where_two_of_them_leave_a_wide_interval_around_zero(new_study):
    study, examples = new_study(seeds=2, counts=(500, 500)), np.arange(1000)
    study.arm("baseline", correct=[examples < 800] * 2)
    study.arm("a", correct=[examples < 790, examples < 810])
    assert said(study.read(), "More seeds") == "More seeds may settle a."


def test_an_arm_that_lost_runs_is_not_praised_even_if_recommended(study):
    study.arm("baseline", 0.6).arm("shaky", 0.95, status={3: "diverged"})
    results = study.setting(recommended="shaky").read()
    assert "shaky (1 of 5 runs diverged)" in said(results, "Not judged")
    assert said(results, "do not rely on it")
    assert not any(s.startswith(("Better", "Recommended")) for s in results.verdict)


def test_the_recommendation_ignores_test_scores(study):
    study.arm("baseline", 0.8).arm("best on test", 0.95).arm("recipe", 0.6, methods=["L2()"])
    results = study.setting(recommended="recipe").read()
    assert said(results, "Recommended").endswith(": recipe, with L2().")
    assert said(results, "does not confirm that recipe helps")


@pytest.mark.parametrize("change", ["Data('digits', per_class=50)", "MLP(hidden=(8,))"])
def test_a_recommendation_says_that_it_passed_over_arms_with_other_data(study, change):
    study.arm("baseline", 0.6).arm("other", 0.95, changes=[change])
    verdict = " ".join(study.setting(recommended="baseline").read().verdict)
    assert ("Only arms with the same data" in verdict) == change.startswith("Data")


def test_there_is_no_recommendation_unless_validation_made_one(study):
    results = study.arm("baseline", 0.6).arm("a", 0.95).read()
    assert not results.table.recommended.any()
    assert "ecommended" not in str(results)


@pytest.mark.parametrize(("metric", "chance"), [("accuracy", 90), ("balanced_accuracy", 50)])
def test_a_high_score_from_guessing_is_called_out(new_study, metric, chance):
    study = new_study(counts=(90, 10))
    study.arm("baseline", correct=[np.arange(100) < 90] * 5)
    study.arm("a", correct=[np.arange(100) < 91] * 5)
    assert f"({chance}.0% " in said(study.setting(metric=metric).read(), "No arm clearly beats")


def test_a_failed_reference_leaves_nothing_to_compare(study):
    results = study.arm("baseline", status=dict.fromkeys(range(5), "failed")).arm("a").read()
    assert said(results, "nothing is compared") and said(results, "5 of 5 runs failed")
    assert results.table.difference.isna().all()


def test_limits_of_the_evidence_are_stated(new_study):
    one = new_study(seeds=1).arm("baseline").arm("a").arm("b", status={0: "missing"}).read()
    assert one.verdict[0].startswith("This study is unfinished: 2 of 3 runs")
    assert said(one, "One seed gives no interval").endswith("about a.")
    assert said(one, "No seed has a result").endswith("and b.")
    untested = new_study().arm("baseline", 0.6).arm("a", 0.9).read(tested=False)
    assert untested.verdict[0].startswith("The test data was not scored")
    assert "validation accuracy" in said(untested, "Better than")
    assert "not the same in every seed" in said(untested, "interval over seeds alone")


def test_sentences_name_their_setting_where_there_are_several(study):
    results = study.arm("a").setting("x").arm("a").setting("y").read()
    assert [sentence[:3] for sentence in results.verdict] == ["x: ", "x: ", "y: ", "y: "]


def test_flags_on_tuning(study):
    study.arm("fine", trials=trials(0.9, 1.0), status={0: "diverged", 1: "missing"})
    diverged, pending = (study.arms[0].runs[seed] for seed in (0, 1))
    edge = RangeEntry(text="Uniform(0, 0.1)", chosen=0.1, at_edge=True)
    study.arm("edge", trials=trials(0.8, 0.9), ranges={"rate": edge})
    study.arm("fixed").arm("easy", trials=trials(0.5, 298 / 300, 1.0))
    unscored = [TrialEntry(values={}, runs=[run]) for run in (diverged, pending)]
    results = study.arm("wild", trials=trials(0.8) + unscored).read()
    assert list(results.table["flags"]) == ["", "at_edge", "untuned", "saturated", "lost_trials"]
    text = " ".join(str(results).split())
    assert "edge (rate = 0.1 of Uniform(0, 0.1))" in text
    assert "wild (1 of 3 diverged)" in text
    assert "luck of tuning" in text


def test_a_study_without_tuning_has_no_flags(study):
    assert list(study.arm("baseline").arm("a").read().table["flags"]) == ["", ""]
