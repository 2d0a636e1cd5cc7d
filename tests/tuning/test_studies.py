import dataclasses
import itertools

import numpy as np
import optax
import pytest
import tiny

import regulax as rx
from regulax.execution.datasets import Datasets
from regulax.execution.setting_plan import SettingPlan
from regulax.store.folder import Folder
from regulax.study.files import read_study

TUNED = tiny.training(optimizer=rx.Adam(rx.LogUniform(1e-4, 1e-1)), epochs=4)
ARMS = rx.add_one(l2=rx.L2.tuned(), stop=rx.EarlyStopping(patience=1))


def tuned(out, **fields):
    return tiny.run(tiny.study(ARMS, **{"training": TUNED, "trials": 4, **fields}), out)


def choices(results):
    (setting,) = results.manifest.settings
    values = {arm.name: (arm.methods, arm.changes, arm.ranges) for arm in setting.arms}
    return values, setting.recommended, list(results.runs.chosen_epoch)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("tuned"), recipe=True, search="each")


def test_every_seed_has_a_search_and_trains_its_winner(results):
    for arm, seed in itertools.product(results.manifest.settings[0].arms[:3], (0, 1)):
        trials = [trial for trial in arm.trials if trial.seed == seed]
        chosen = {name: entry.by_seed[seed] for name, entry in arm.ranges.items()}
        (winner,) = (trial for trial in trials if trial.values == chosen)
        assert len(trials) == 4 and winner.score == max(trial.score for trial in trials)
        optimizer = results.record(arm.name, seed).settings["training"]["fields"]["optimizer"]
        assert optimizer["fields"].get("learning_rate", 1e-3) == chosen["learning_rate"]


def test_a_shared_search_is_made_once_and_can_be_repeated(tmp_path):
    first = tuned(tmp_path / "first", search="shared", recipe=True, seeds=4)
    assert [len(arm.trials) for arm in first.manifest.settings[0].arms[:3]] == [4] * 3
    study = tiny.study(ARMS, training=TUNED, recipe=True, seeds=4)
    again = tiny.run(study, tmp_path / "again", values=first.path)
    assert list(again.runs.record) == list(first.runs.record) and again.verdict == first.verdict


@pytest.mark.parametrize(
    ("fields", "searches"),
    [
        (lambda: {}, 1),
        (lambda: {"seeds": 11}, 11),
        (lambda: {"data": rx.Data.from_arrays(*tiny.blobs(6600))}, 2),
        (
            lambda: {
                "data": tiny.data(x_validation=tiny.blobs(seed=2)[0], y_validation=[0, 1] * 45)
            },
            2,
        ),
    ],
)
def test_a_search_is_shared_only_where_that_was_measured(fields, searches):
    study = tiny.study(training=TUNED, **fields())
    assert len(SettingPlan(study, study.settings[0], Datasets(False), None).searches) == searches


def test_trials_see_no_test_data_and_no_reported_seed(results):
    folder, arms = Folder(results.path), results.manifest.settings[0].arms
    trials = [folder.read_record(run) for arm in arms for t in arm.trials for run in t.runs]
    assert len(trials) > 12
    for record in trials:
        assert record.scores.keys() - {"crossed"} == {"train", "validation"}
        assert record.seed not in (0, 1)


def test_a_trial_is_watched_at_every_epoch_only_if_a_rule_may_stop_it(results):
    folder, (plain, _, stop, _) = Folder(results.path), results.manifest.settings[0].arms
    for arm, first in ((plain, [4]), (stop, [1, 2])):
        records = [folder.read_record(run) for trial in arm.trials for run in trial.runs]
        assert [record.history["epoch"][:2] for record in records] == [first] * 8


def test_other_test_labels_change_no_choice(results, tmp_path):
    labels = np.random.default_rng(0).integers(0, 3, 31)
    other = tuned(tmp_path, recipe=True, search="each", data=tiny.data(y_test=labels))
    assert choices(other) == choices(results)
    assert (other.table.test_accuracy < results.table.test_accuracy).all()


def test_the_recipe_file_repeats_the_recipe_arm(tmp_path):
    np.savez(tmp_path / "it's (data).npz", **dict(zip("xy", tiny.blobs(), strict=True)))
    how = tiny.training(optimizer=rx.Optax(rx.Uniform(0.01, 0.1), optax.lion))
    first = tuned(
        tmp_path / "out",
        recipe=True,
        trials=2,
        training=how,
        data=rx.Data(tmp_path / "it's (data).npz"),
    )
    again = tiny.run(read_study(tmp_path / "out" / "recipe.py"), tmp_path / "again")
    for arm in first.manifest.settings[0].arms[::3]:
        assert again.record(arm.name, arm.exported_seed).id == arm.runs[arm.exported_seed]


def test_a_table_gives_its_values_to_a_study_with_other_ranges(results, tmp_path):
    arms = rx.add_one(l2=rx.L2(), stop=rx.EarlyStopping(patience=1))
    study = tiny.study(arms, training=TUNED, recipe=True)
    again = tiny.run(study, tmp_path, values=results.path)
    assert list(again.runs.record) == list(results.runs.record)
    assert set(tiny.stamps(tmp_path)) == {f"{run}.json" for run in again.runs.record}
    assert choices(again)[1:] == choices(results)[1:]
    shorter = tiny.run(study.with_epochs(1), tmp_path / "shorter", values=again.path)
    assert list(shorter.table.methods.str.count("L2")) == list(
        results.table.methods.str.count("L2")
    )
    assert set(shorter.runs.epochs_trained) == {1}


def test_a_seed_without_a_search_gets_the_exported_values_and_the_table_says_so(results, tmp_path):
    more = tiny.run(tiny.study(ARMS, training=TUNED, seeds=3), tmp_path, values=results.path)
    for arm in results.manifest.settings[0].arms[:3]:
        assert (
            more.record(arm.name, 2).settings == more.record(arm.name, arm.exported_seed).settings
        )
    assert more.manifest.settings[0].search == "once"


def test_a_chosen_value_that_is_no_number_is_found_again(tmp_path):
    study = tiny.study(model=rx.models.MLP(rx.Choice((3,), (4, 4))), trials=1, seeds=1)
    first = tiny.run(study, tmp_path / "first")
    again = tiny.run(study, tmp_path / "again", values=first.path)
    assert again.record("baseline", 0).id == first.record("baseline", 0).id


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ({"new": rx.L1.tuned()}, "no values for the arm 'new'"),
        ({"l2": rx.L1()}, "no longer fits"),
        ({"stop": rx.EarlyStopping.tuned()}, "chose no early_stopping.patience"),
    ],
)
def test_values_that_do_not_fit_are_refused(arms, message, results, tmp_path):
    with pytest.raises(rx.InputError, match=message):
        tiny.run(tiny.study(arms, training=TUNED), tmp_path, values=results.path)


def test_a_refit_trains_on_validation_data_too(tmp_path):
    study = tiny.study(rx.add_one(l2=rx.L2(rx.Uniform(5, 9))), trials=2, refit=True)
    results = tiny.run(study, tmp_path)
    # The baseline was never judged on validation data, so the tuned arm must not win by default.
    assert results.manifest.settings[0].recommended is None
    record = results.record("baseline", 0)
    assert sum(record.train.class_counts) == 90 and record.validation is None


def test_after_a_refit_the_trials_recommend(tmp_path):
    arms = rx.add_one(heavy=rx.L2(rx.Uniform(5, 9)))
    results = tiny.run(tiny.study(arms, training=TUNED, trials=3, refit=True), tmp_path)
    assert results.manifest.settings[0].recommended == "baseline"
    assert results.table.validation_score[0] > results.table.validation_score[1]


def test_a_refit_does_not_flatter_the_recipe(tmp_path, capsys):
    arms = rx.add_one(l2=rx.L2.tuned(), decay=rx.WeightDecay.tuned())
    study = tiny.study(arms, training=TUNED, trials=3, recipe=True, metric="log_loss")
    refitted, plain = (
        tiny.run(own, tmp_path, progress=own.refit).manifest.settings[0]
        for own in (dataclasses.replace(study, refit=True), study)
    )
    assert "repeating" not in capsys.readouterr().err
    assert refitted.recommended == plain.recommended
    expected = [arm.validation for arm in plain.arms]
    assert [arm.validation for arm in refitted.arms] == pytest.approx(expected, abs=1e-4)


def test_no_test_scores_none(tmp_path):
    results = tiny.run(tiny.study(), tmp_path, test=False)
    assert (
        results.runs.test_accuracy.isna().all() and results.runs.validation_accuracy.notna().all()
    )
    # A stored record has its test scores under a digest, and so never a `test`.
    assert [set(own.scores) for own in Folder(tmp_path).records()] == [{"train", "validation"}] * 2


def test_a_best_of_many_epochs_does_not_flatter_a_choice(tmp_path):
    """Exact, whatever the rounding. test_monitor.py shows that this score is unbiased."""
    rng = np.random.default_rng(0)
    noise = rx.Data.from_arrays(rng.normal(size=(125, 4)), np.arange(125) % 2)
    stop = rx.EarlyStopping("validation_accuracy", patience=40)
    how = tiny.training(optimizer=rx.Adam(0.3), epochs=40)
    study = tiny.study({"a": stop}, data=noise, training=how, seeds=5)
    results = tiny.run(study, tmp_path)
    records = [results.record("a", seed) for seed in range(5)]
    for record in records:
        first, second = (half["validation_accuracy"] for half in record.rulings.halves)
        whole = record.history["validation_accuracy"]
        assert np.add(first, second) / 2 == pytest.approx(whole), "the halves are of one size"
        assert record.validation.accuracy == max(whole)
        crossed = (first[np.argmax(second)] + second[np.argmax(first)]) / 2
        assert record.selection.accuracy == pytest.approx(crossed)
    honest = [record.selection.accuracy for record in records]
    assert np.mean(honest) < np.mean([record.validation.accuracy for record in records])
    assert results.table.validation_score[0] == pytest.approx(np.mean(honest))
    assert list(tiny.run(study, tmp_path, test=False).runs.validation_accuracy) == honest


def test_unequal_classes_are_judged_by_balanced_accuracy(tmp_path):
    x, labels = tiny.blobs(classes=4)
    data = {"even": tiny.data(), "skewed": rx.Data.from_arrays(x, labels == 0)}
    settings = tiny.run(tiny.study(data=data), tmp_path).manifest.settings
    assert [setting.metric.name for setting in settings] == ["accuracy", "balanced_accuracy"]


def test_tuning_needs_validation_data(tmp_path):
    with pytest.raises(rx.InputError, match="validation=0, but tuning"):
        tuned(tmp_path, data=tiny.data(validation=0))


def test_an_estimate_counts_what_is_left_and_writes_nothing(results, tmp_path):
    study = tiny.study(ARMS, training=TUNED, trials=4, search="each")
    fresh = rx.estimate(study, tmp_path / "out", workers=0)
    assert (fresh.runs, fresh.left) == (30, 30) and not (tmp_path / "out").exists()
    assert rx.estimate(study, results.path, workers=0).left == 0
