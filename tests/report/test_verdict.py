"""What the report says in words: the verdict, and the flags on tuning."""

import numpy as np
import pytest

import regulax as rx
from regulax.config.forms import to_form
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
    assert said(results, "More seeds would narrow that little")


def test_it_asks_for_seeds_where_they_are_the_noise(new_study):
    study = new_study(seeds=3, counts=(1000, 1000))
    study.arm("baseline").arm("a", correct=[study.draw(a, a) for a in (0.79, 0.85, 0.92)])
    assert said(study.read(), "With 20 seeds, expect about")


def test_it_asks_for_seeds_where_two_of_them_leave_a_wide_interval_around_zero(new_study):
    study, examples = new_study(seeds=2, counts=(500, 500)), np.arange(1000)
    study.arm("baseline", correct=[examples < 800] * 2)
    study.arm("a", correct=[examples < 790, examples < 810])
    assert said(study.read(), "With 20 seeds, expect about")


def test_an_arm_that_lost_runs_is_not_praised_even_if_recommended(study):
    study.arm("baseline", 0.6).arm("shaky", 0.95, status={3: "diverged"})
    results = study.setting(recommended="shaky").read()
    assert "shaky (1 of 5 runs diverged)" in said(results, "Not judged")
    assert said(results, "do not rely on it")
    assert not any(s.startswith(("Better", "Recommended")) for s in results.verdict)


def test_the_recommendation_ignores_test_scores(study):
    study.arm("baseline", 0.8).arm("best on test", 0.95).arm(
        "recipe", 0.6, methods=[to_form(rx.L2())]
    )
    results = study.setting(recommended="recipe").read()
    assert said(results, "Recommended").endswith(": recipe, with L2().")
    assert said(results, "does not confirm that recipe helps")


@pytest.mark.parametrize("change", ["data", "model"])
def test_a_recommendation_says_that_it_passed_over_arms_with_other_data(study, change):
    study.arm("baseline", 0.6).arm("other", 0.95, changes={change: {"code": "other"}})
    verdict = " ".join(study.setting(recommended="baseline").read().verdict)
    assert ("Only arms with the same data" in verdict) == change.startswith("data")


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
    edge = RangeEntry(range=to_form(rx.Uniform(0, 0.1)), chosen=0.1, at_edge=True)
    study.arm("edge", trials=trials(0.8, 0.9), ranges={"rate": edge})
    study.arm("fixed").arm("easy", trials=trials(0.5, 298 / 300, 1.0))
    unscored = [TrialEntry(values={}, runs=[run]) for run in (diverged, pending)]
    results = study.arm("wild", trials=trials(0.8) + unscored).read()
    assert list(results.table["flags"]) == ["", "at_edge", "untuned", "saturated", "lost_trials"]
    text = " ".join(str(results).split())
    assert "edge (rate = 0.1 of Uniform(0, 0.1))" in text
    assert "wild (1 of 3 diverged)" in text


def test_a_study_without_tuning_has_no_flags(study):
    assert list(study.arm("baseline").arm("a").read().table["flags"]) == ["", ""]


@pytest.mark.parametrize("search", ["each", "shared", "once", None])
def test_the_legend_says_whether_the_interval_covers_tuning(study, search):
    text = " ".join(str(study.arm("baseline").arm("a").setting(search=search).read()).split())
    assert ("the luck of tuning" in text) == (search in ("each", "shared"))
    assert ("another search could differ" in text) == (search == "once")


def test_a_shared_search_widens_the_interval(study):
    arms = study.arm("baseline").arm("a").arms
    for way in ("each", "shared"):
        study.arms = arms
        study.setting(way, search=way)
    each, shared = study.read().table.query("arm == 'a'").joint_high
    assert shared > each


def test_a_few_large_groups_give_no_verdict(study):
    groups = [0] * 90 + [1] * 90 + list(range(2, 122))
    study.arm("baseline", 0.5).arm("a", 0.95).setting(groups={"fixed": groups})
    results = study.read()
    assert results.table.outcome[1] == "unknown" and results.table.p_holm[1] < 0.001
    assert "only 5.5 independent groups" in said(results, "No verdict on a")
    assert "95% interval" not in str(results)


def test_a_tiny_class_is_named_and_does_not_decide(new_study):
    study, examples = new_study(counts=(150, 49, 1)), np.arange(200)
    study.arm("baseline", correct=[(examples % 10 > 0) & (examples < 199)] * 5)
    study.arm("lucky", correct=[examples % 10 > 0] * 5)
    results = study.setting(metric="balanced_accuracy").read()
    assert results.table.difference[1] == 0
    assert said(results, "Class class 2 has too few") and said(results, "Every arm beats guessing")


def test_one_class_that_can_be_judged_is_too_few(new_study):
    study = new_study(counts=(197, 3)).arm("baseline", 0.5).arm("a", 0.99)
    results = study.setting(metric="balanced_accuracy").read()
    assert "fewer than two classes" in said(results, "No verdict on a")


def test_no_interval_leaves_the_possible_range(new_study):
    study = new_study(seeds=2, counts=(10, 10)).arm("baseline", correct=[[0] * 20] * 2)
    row = study.arm("a", correct=[[1] * 20, [0] * 20]).read().table.iloc[1]
    assert list(row[["joint_low", "joint_high", "difference_low"]]) == [-1, 1, -1]


def test_a_recipe_that_is_an_arm_is_said_once_and_counted_once(study):
    alone = study.arm("baseline", 0.8).arm("a", 0.85).read().table
    study.arms, study.settings = list(study.settings[0].arms), []
    study.arms.append(
        study.arms[1].model_copy(
            update={"name": "recipe", "is_recipe": True, "trials": trials(0.5)}
        )
    )
    results = study.read()
    assert results.table.equals(alone.assign(flags=results.table["flags"]))
    assert said(results, "The best combination found is a itself")
    assert results.record("recipe", 0) == results.record("a", 0)


def test_arms_with_the_same_runs_are_one_comparison(study):
    table = study.arm("baseline", 0.8).arm("a", 0.85).copy("b", of=1).copy("same").read().table
    assert list(table.joint_p_holm[1:]) == [table.joint_p[1], table.joint_p[1], 1]


def test_a_far_better_log_loss_is_mentioned(study):
    study.arm("baseline", 0.8)
    calm = study.scores(study.draw(0.8, "calm"))
    calm.values["loss"] = 0.1
    results = study.arm("calm", record={"test": calm}).arm("alike", 0.8).read()
    assert said(results, "log loss is lower").endswith("in every run of calm (0.1).")


def test_the_luck_of_a_shared_search_is_not_blamed_on_the_test_data(new_study):
    study = new_study(seeds=10, counts=(5000, 5000))
    study.arm("baseline", correct=[np.arange(10_000) < 8000] * 10)
    study.arm("a", correct=[study.draw(a, a) for a in (0.78, 0.82) * 5])
    study.setting(search="shared")
    assert said(study.read(), "With 40 seeds and a search for each, expect about")


def test_a_recipe_that_is_not_recommended_still_says_what_it_holds(study):
    study.arm("baseline").arm(
        "recipe", trials=trials(0.5), is_recipe=True, methods=to_form([rx.Flip(), rx.BatchNorm()])
    )
    assert said(study.read(), "most typical form is Flip() and BatchNorm().")


def test_a_recommended_recipe_says_when_it_holds_nothing(study):
    study.arm("baseline").arm("recipe", trials=trials(0.5), is_recipe=True)
    assert said(study.setting(recommended="recipe").read(), "form is no method at all.")


@pytest.mark.parametrize(
    ("metric", "score", "words"),
    [
        ("accuracy", 0.82, "a (82.0%) scored higher"),
        ("accuracy", 0.78, None),
        ("loss", 0.78, "a (0.780) scored lower"),
        ("loss", 0.82, None),
    ],
)
def test_a_recommendation_names_an_arm_that_did_better_on_validation(study, metric, score, words):
    study.arm("baseline", validation=0.8).arm("a", validation=score)
    verdict = study.setting(metric=metric, recommended="baseline").read().verdict
    expected = [f"There, {words}, but not clearly, and baseline is simpler."] if words else []
    assert [sentence for sentence in verdict if sentence.startswith("There,")] == expected


@pytest.mark.parametrize(("accuracy", "outcome"), [(0.8, "unclear"), (0.95, "better")])
def test_only_a_clear_gain_confirms_a_recommendation(study, accuracy, outcome):
    results = study.arm("baseline", 0.8).arm("a", accuracy).setting(recommended="a").read()
    assert results.table.outcome[1] == outcome
    assert ("does not confirm" in " ".join(results.verdict)) == (outcome == "unclear")


def test_a_log_loss_that_is_higher_in_one_run_is_not_mentioned(study):
    study.arm("baseline", 0.8).arm("calm", 0.8)
    for run, loss in zip(study.arms[1].runs.values(), (0.1, 0.1, 0.1, 0.1, 0.6), strict=True):
        record = study.folder.read_record(run)
        record.test.values["loss"] = loss
        study.folder.write_record(record)
    results = study.read()
    assert results.table.outcome[1] == "unclear"
    assert results.table.test_loss[1] < 0.6 * results.table.test_loss[0]
    assert "log loss is lower" not in " ".join(results.verdict)


def test_main_effects_and_interactions_are_told_apart(study):
    for name, right in {"none": 150, "a": 150, "b": 150, "a+b": 270}.items():
        levels = {factor: factor in name for factor in "ab"}
        study.arm(name, correct=[np.arange(300) < right] * 5, levels=levels)
    results = study.read()
    assert said(results, "Clear main effects").endswith(": a (+20.0) and b (+20.0).")
    assert said(results, "Clear interactions").endswith(": a \N{MULTIPLICATION SIGN} b (+40.0).")


def test_only_the_arms_that_guess_are_said_to(study):
    results = study.arm("baseline", 0.8).arm("blind", correct=[np.arange(300) < 100] * 5).read()
    assert said(results, "Not clearly better than guessing").endswith(": blind.")


@pytest.mark.parametrize(("arms", "opening"), [(1, "Every arm beats"), (8, "No arm clearly beats")])
def test_beating_a_guess_takes_more_where_more_arms_try(new_study, arms, opening):
    study = new_study(counts=(200, 200))
    for name in range(arms):  # 56% lies 2.4 standard errors above chance
        study.arm(str(name), correct=[np.arange(400) % 25 < 14] * 5)
    assert said(study.read(), opening)


def folded(study, accuracy, **options):
    study.arm("baseline", 0.8).arm("a", accuracy, **options)
    picks = dict.fromkeys(study.seeds, "a") | {0: "baseline"}
    return study.setting(folds=study.seeds, recommended_by_seed=picks).read()


@pytest.mark.parametrize(
    ("accuracy", "ending"), [(0.98, "a clear gain"), (0.5, "a clear loss"), (0.8, "is not clear")]
)
def test_the_headline_says_what_following_each_folds_choice_gains(new_study, accuracy, ending):
    results = folded(new_study(seeds=10), accuracy)
    scores = results.runs.pivot(index="seed", columns="arm", values="test_accuracy")
    gain = (scores.a - scores.baseline)[1:].sum() / 10
    headline = results.verdict[0]
    assert float(headline.split(": ")[1].split()[0]) == pytest.approx(100 * gain, abs=0.051)
    assert f"{ending}." in headline
    assert headline.endswith("a in 9 and baseline in 1.")


def test_there_is_no_headline_while_a_folds_choice_has_no_run(study):
    results = folded(study, 0.95, status={2: "missing"})
    assert "the recommended arm" not in " ".join(results.verdict)


def test_an_arm_whose_seeds_disagree_does_not_clearly_beat_guessing(new_study):
    study = new_study(seeds=2, counts=(1000, 1000))
    study.arm("baseline").arm("shaky", correct=[study.draw(0.5, 0), study.draw(0.6, 1)])
    assert any("Not clearly better than guessing" in own for own in study.read().verdict)
