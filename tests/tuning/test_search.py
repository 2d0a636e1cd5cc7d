"""Searches on made-up scores."""

import dataclasses
import math

import numpy as np
import pytest
import tiny
from hypothesis import given, strategies as st

import regulax as rx
from regulax.stats.marks import Marks, Scoring
from regulax.study.study import FIRST_TRIAL_SEED, Spec
from regulax.tuning.replicates import recommend, replicates, typical
from regulax.tuning.search import Judge, Search, SearchSpace
from regulax.tuning.staged import Trial

ROWS = np.arange(40)


def marks(values):
    rows = np.arange(len(values))
    return Marks(np.asarray(values, float), rows * 0, rows)


def space(arms, trials=8, optimizer=None, recipe=False):
    study = tiny.study(arms, training=tiny.training(optimizer=optimizer or rx.Adam.tuned()))
    specs = {n: Spec.of(study.settings[0], study.training, arm) for n, arm in study.rows.items()}
    return SearchSpace(specs, trials, Scoring(), tuple(specs) * recipe)


def finished(search, score):
    for trials in search.rounds():
        for _, trial in trials:
            trial.marks = [marks(np.broadcast_to(score(trial), ROWS.shape))]
    return search


def searched(arms, score, **options):
    return finished(Search(space(arms, **options), [0], Judge(Scoring())), score)


def peak(**best):
    """Highest at those values, by the last part of their paths."""

    def score(trial):
        found = {path.rpartition(".")[2]: value for path, value in trial.values.items()}
        return -sum(abs(math.log(found[key] / best[key])) for key in best if key in found)

    return score


def test_the_best_rate_meets_the_weakest_strength():
    arms = rx.add_one(l2=rx.L2.tuned(), norm=rx.MaxNorm.tuned())
    search = searched(arms, peak(learning_rate=3e-3))
    rate = search.choice("baseline").values["optimizer.learning_rate"]
    assert rate == pytest.approx(3e-3, rel=0.1)
    assert list(search.trials["l2"][0].values.values()) == [rate, 1e-5]
    assert list(search.trials["norm"][0].values.values()) == [rate, 4.0]


def test_a_method_is_found_where_a_low_rate_stands_in_for_it():
    """The plain net does best by underfitting, and the penalty pays only at ten times its rate."""

    def score(trial):
        if trial.values.get("l2.strength", 0) < 1e-3:
            return peak(learning_rate=3e-5)(trial)
        return 1 + peak(learning_rate=5e-4)(trial)

    search = searched(rx.add_one(l2=rx.L2.tuned()), score)
    plain = search.choice("baseline")
    assert list(search.trials["l2"][0].values.values()) == [*plain.values.values(), 1e-5]
    assert score(search.choice("l2")) > score(plain) + 0.5


def test_a_method_is_found_where_it_pays_only_at_the_low_rate_and_past_its_range():
    def score(trial):
        return 9 * peak(learning_rate=3e-5)(trial) + trial.values.get("l2.strength", 0)

    assert searched(rx.add_one(l2=rx.L2.tuned()), score).choice("l2").values["l2.strength"] > 0.2


@given(st.integers(1, 14), st.floats(1e-5, 1), st.booleans())
def test_every_arm_spends_the_same_budget_on_different_values(budget, best, with_lead):
    methods = {"l2": rx.L2.tuned(), "warp": rx.Affine.tuned(), "stop": rx.EarlyStopping.tuned()}
    design = rx.add_one if with_lead else rx.leave_one_out
    search = searched(design(**methods), peak(learning_rate=best, strength=best), trials=budget)
    for trials in search.trials.values():
        assert len({repr(trial.values) for trial in trials}) == len(trials) == budget


def test_only_a_declared_range_is_searched_past_its_edge():
    arms = {"open": rx.L2.tuned(), "written": rx.L2(rx.L2.declared("search")["strength"])}
    search = searched(arms, peak(strength=1.0), optimizer=rx.Adam())
    assert search.choice("open").values["l2.strength"] > 0.03
    assert max(trial.values["l2.strength"] for trial in search.trials["written"]) == 0.03


def test_an_open_range_stops_at_the_fields_limit():
    class Capped(rx.L2):
        strength: float = rx.hyper(0.5, at_most=1.1, search=rx.Uniform(0.2, 1))

    search = searched({"a": Capped.tuned()}, peak(strength=9), optimizer=rx.Adam())
    assert len(search.trials["a"]) == 8 and search.choice("a").values["capped.strength"] == 1


def test_a_choice_is_not_tried_twice():
    arms = {"a": rx.EarlyStopping(patience=rx.Choice(1, 2, 3))}
    assert len(searched(arms, lambda _: 0, optimizer=rx.Adam()).trials["a"]) == 3


def test_a_search_whose_trials_are_all_lost_still_ends_with_a_choice():
    search = Search(space(rx.add_one(l2=rx.L2.tuned()), recipe=True), [0], Judge(Scoring()))
    assert sum(map(len, search.rounds())) == 16
    assert search.choice("recipe") is search.choice("baseline") is search.trials["baseline"][0]


@pytest.mark.parametrize(("gain", "methods"), [(0.1, {"l2", "flip"}), (-0.1, {"l2"})])
def test_the_recipe_combines_what_helps_or_else_is_the_best_arm(gain, methods):
    def score(trial):
        gains = {"l2": 0.2, "flip": gain, "l1": -0.1}
        return 0.5 + sum(gains[method.method_name()] for method in trial.spec.regularizers)

    search = searched(rx.add_one(l2=rx.L2.tuned(), flip=rx.Flip(), l1=rx.L1()), score, recipe=True)
    found = search.choice("recipe")
    assert {method.method_name() for method in found.spec.regularizers} == methods
    assert (found is search.choice("l2")) == (len(methods) == 1)


@pytest.mark.parametrize("shared", [None, FIRST_TRIAL_SEED])
def test_luck_differs_between_replicates_and_does_not_flatter_their_scores(shared):
    """All trials guess, on one fixed validation set, and a reported run repeats its trial."""
    rng, plan = np.random.default_rng(0), space({"a": ()})
    found = replicates(plan, [(seed, 0) for seed in range(200)], lambda *_: ROWS, shared=shared)
    for search in {replicate.search: None for replicate in found}:
        finished(search, lambda _: rng.permutation(ROWS) % 2)
    spent, unspent = [], []
    for replicate in found:
        replicate.choose()
        trial = replicate.chosen["a"]
        spent.append(replicate.judge.merit(trial)[0])
        unspent.append(replicate.unspent(trial.spec.data, trial.marks[0]))
        assert not set(unspent[-1].groups) & set(replicate.choosers(trial.spec.data))
    assert len({repr(replicate.chosen["a"].values) for replicate in found}) > 4
    assert np.mean([own.values.mean() for own in unspent]) < 0.5 < 0.6 < np.mean(spent)


@pytest.mark.parametrize(("mended", "expected"), [(2, "plain"), (20, "one"), (60, "two")])
def test_the_simpler_arm_is_recommended_unless_the_other_is_clearly_better(mended, expected):
    rows = np.arange(200)
    right = {"two": rows < 100 + mended, "one": rows < 99 + min(mended, 20), "plain": rows < 100}
    runs = {name: [marks(own)] for name, own in right.items()}
    assert recommend(runs, {"plain": 0, "one": 1, "two": 2}, Scoring()) == expected


def test_the_typical_choice_is_the_middle_one():
    spec = space({"a": ()}).specs["a"]
    choices = [Trial({}, spec, {"rate": position}) for position in (0, 1, 0.25, 0.5, 1.5)]
    assert typical(choices) is choices[3]


def test_the_loss_breaks_ties_and_nothing_else():
    spec = space({"a": ()}).specs["a"]
    trials = [
        Trial({}, spec, marks=[dataclasses.replace(marks([score]), losses=np.array([loss]))])
        for score, loss in ((0.8, 0.1), (0.9, 0.7), (0.9, 0.5), (0.9, 0.6))
    ]
    assert Judge(Scoring()).best(trials) is trials[2]


def test_without_validation_data_each_half_of_the_trials_scores_the_others_choice():
    """The trials are opposites with a mean of 0, so the one that wins a half loses the other."""
    (replicate,) = replicates(space({"a": ()}, trials=2), [(0, None)], lambda *_: ROWS)
    luck = np.random.default_rng(0).normal(size=len(ROWS))
    luck, signs = luck - luck.mean(), iter((1, -1))
    finished(replicate.search, lambda _: next(signs) * luck)
    crossed = replicate.crossed("a").values
    assert (abs(crossed) == abs(luck)).all() and (crossed == luck).sum() == 20
    assert crossed[crossed == luck].sum() < 0 and crossed[crossed != luck].sum() < 0


@pytest.mark.parametrize(("lead", "expected"), [(0.15, "plain"), (0.18, "more")])
def test_a_lead_is_clear_at_five_percent_on_one_side(lead, expected):
    """The standard error is 0.1: the bar is 0.166, and would be 0.2 on both sides."""
    runs = {"plain": [marks(np.zeros(100))], "more": [marks(lead + np.resize([1, -1], 100))]}
    assert recommend(runs, {"plain": 0, "more": 1}, Scoring()) == expected


def test_of_arms_that_are_as_simple_the_better_is_recommended():
    runs = {name: [marks(right > ROWS)] for name, right in (("a", 20), ("b", 21), ("c", 19))}
    assert recommend(runs, dict.fromkeys(runs, 1), Scoring()) == "b"


def adding(**gains):
    return lambda trial: sum(gains[method.method_name()] for method in trial.spec.regularizers)


def test_the_recipe_adds_the_most_promising_methods_first():
    arms = rx.add_one(l1=rx.L1(), l2=rx.L2(), flip=rx.Flip())
    search = searched(arms, adding(l1=0.1, l2=0.3, flip=0.2), recipe=True)
    tried = [[m.method_name() for m in t.spec.regularizers] for t in search.trials["recipe"]]
    assert tried[:3] == [["l2"], ["l2", "flip"], ["l2", "flip", "l1"]]


def test_the_recipe_keeps_to_a_written_range_of_rates():
    optimizer, arms = rx.Adam(rx.LogUniform(1e-3, 1e-2)), rx.add_one(l2=rx.L2())
    search = searched(arms, peak(learning_rate=1), optimizer=optimizer, recipe=True)
    assert {trial.values["learning_rate"] for trial in search.trials["recipe"]} == {5e-3, 1e-2}


def test_a_search_halves_the_gaps_beside_its_best_trial():
    arms = {"a": rx.L2(rx.Uniform(1, 9))}
    trials = searched(arms, peak(strength=5.2), trials=7, optimizer=rx.Adam()).trials["a"]
    assert [trial.values["l2.strength"] for trial in trials] == [1, 3, 5, 7, 9, 6, 4]


@pytest.mark.parametrize(("refit", "choosing"), [(False, len(ROWS) // 2), (True, len(ROWS))])
def test_a_fixed_validation_split_chooses_whole_if_no_run_is_judged_on_it(refit, choosing):
    plan = space({"a": ()})
    (replicate,) = replicates(plan, [(0, 0)], lambda *_: ROWS, unjudged=refit)
    assert len(replicate.choosers(plan.specs["a"].data)) == choosing
