"""Whole studies with folds, and with groups."""

import shutil

import numpy as np
import pytest
import tiny
from sklearn.model_selection import ShuffleSplit

import regulax as rx
from regulax.data import load, split
from regulax.store.folder import Folder
from regulax.study.automatic import ablation

ARMS = rx.add_one(l2=rx.L2.tuned(), drop=rx.Dropout())
TUNED = tiny.training(optimizer=rx.Adam.tuned(), epochs=2)


def folded(x, y):
    data = rx.Data.from_arrays(x, y, folds=3)
    return tiny.study(ARMS, data=data, training=TUNED, trials=3, recipe=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tiny.run(folded(*tiny.blobs()), tmp_path_factory.mktemp("folds"), keep="best")


def test_each_fold_is_a_replicate_and_the_headline_follows_their_own_choices(results):
    runs = results.runs
    assert list(runs.query("arm == 'l2'").fold) == [0, 1, 2]
    assert sum(sum(results.record("l2", seed).test.class_counts) for seed in range(3)) == 90
    picked = runs[runs.recommended]
    assert sorted(picked.fold) == [0, 1, 2]
    assert f"scores {100 * picked.test_accuracy.mean():.1f}% test" in results.verdict[0]


def test_no_run_behind_a_folds_score_sees_its_test_examples(monkeypatch, tmp_path):
    from regulax.execution.worker import Worker

    seen, train = {}, Worker.train

    def spy(self, jobs):
        seen.update({job.id: {*job.run.train.rows, *job.run.validation.rows} for job in jobs})
        train(self, jobs)

    monkeypatch.setattr(Worker, "train", spy)
    study = folded(*tiny.blobs())
    (setting,) = tiny.run(study, tmp_path).manifest.settings
    for fold, seed in enumerate(setting.folds):
        tested = set(split(load(study.data), study.data, seed, fold).test.rows)
        trials = [t for arm in setting.arms for t in arm.trials if t.seed == seed]
        behind = [run for t in trials for run in t.runs] + [arm.runs[seed] for arm in setting.arms]
        assert len(behind) > 12 and all(seen[run] == set(range(90)) - tested for run in behind)


def test_the_exported_model_had_all_the_data_and_no_test(results):
    (setting,) = results.manifest.settings
    arm = setting.arms[1]
    final = Folder(results.path).read_record(arm.runs[setting.final_seed])
    assert final.scores.keys() == {"train", "validation"}
    assert sum(final.train.class_counts) + sum(final.validation.class_counts) == 90
    assert rx.load(results.path, "l2").seed == final.seed
    assert arm.methods == final.settings["regularizers"]
    assert "flatters" in (results.path / "recipe.py").read_text()


def test_values_are_taken_fold_by_fold_and_never_across_folds(results, tmp_path):
    again = tiny.run(folded(*tiny.blobs()), tmp_path, values=results.path)
    assert list(again.runs.record) == list(results.runs.record)
    assert again.verdict == results.verdict
    other = tiny.study(ARMS, data=rx.Data.from_arrays(*tiny.blobs()), training=TUNED)
    with pytest.raises(rx.InputError, match="chosen on examples that this study would test"):
        tiny.run(other, tmp_path / "other", values=results.path)


def test_what_would_leak_across_folds_is_refused():
    with pytest.raises(rx.InputError, match="shared search"):
        tiny.study(data=rx.Data("digits", folds=3), search="shared")
    with pytest.raises(rx.InputError, match="folds of its setting"):
        rx.estimate(tiny.study(rx.add_one(a=rx.Arm(data={"folds": 2}))), workers=0)


@pytest.mark.parametrize(
    ("count", "options", "expected"),
    [
        (90, {}, 5),
        (2500, {}, 0),
        (90, {"x_test": np.zeros((1, 4)), "y_test": [0]}, 0),
        (90, {"groups": np.arange(90) // 23}, 0),
    ],
)
def test_ablate_chooses_folds_for_small_data_without_a_test_split(count, options, expected):
    assert (
        ablation(rx.Data.from_arrays(*tiny.blobs(count), **options), folds=5).data.folds == expected
    )


def test_groups_count_without_test_data_too(tmp_path):
    x, y = tiny.blobs(150, spread=1)
    jitter = 1e-4 * np.random.default_rng(0).normal(size=(1500, 4))
    copies = np.repeat(x, 10, axis=0) + jitter, np.repeat(y, 10)
    arms, widths = rx.add_one(l1=rx.L1(0.3)), []
    for groups in (None, np.repeat(range(150), 10)):
        study = tiny.study(arms, data=rx.Data.from_arrays(*copies, groups=groups), seeds=5)
        row = tiny.run(study, tmp_path / str(len(widths)), test=False).table.iloc[1]
        widths.append((row.effective_groups, row.joint_high - row.joint_low))
    assert widths[1][0] < 120 < 500 < widths[0][0] and widths[1][1] > 1.5 * widths[0][1]


def test_a_class_of_three_does_not_choose_the_metric(tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 4))
    data = rx.Data.from_arrays(x, np.where(np.arange(300) < 3, 2, x[:, 0] > 0))
    results = tiny.run(tiny.study(rx.add_one(l2=rx.L2()), data=data), tmp_path)
    assert results.table.metric[0] == "accuracy"
    assert any(sentence.startswith("Class 2 has too few") for sentence in results.verdict)
    assert any(sentence.startswith("Every arm beats guessing") for sentence in results.verdict)


def test_the_recommendation_lists_each_layers_rate(tmp_path):
    arms = {"both": (rx.Dropout(strength=0.25), rx.BatchNorm())}
    text = " ".join(str(tiny.run(tiny.study(arms, model=rx.models.MLP((8, 4))), tmp_path)).split())
    assert "of dense1 (rate 0.2), dense2 (rate 0.2)" in text
    assert "BatchNorm(), before the activation of dense1, dense2" in text
    assert "Adam with a learning rate of 0.02 (constant), for 3 epochs in batches of 16" in text


def test_values_are_refused_for_folds_of_other_examples(results, tmp_path):
    x, y = tiny.blobs()
    with pytest.raises(rx.InputError, match="other folds, seeds or data"):
        tiny.run(folded(x[3:], y[3:]), tmp_path, values=results.path)


def test_the_headline_claims_no_tuning_and_no_test_that_did_not_happen(tmp_path):
    data = rx.Data.from_arrays(*tiny.blobs(), folds=3)
    study = tiny.study(rx.add_one(drop=rx.Dropout()), data=data)
    headline, warning, *_ = tiny.run(study, tmp_path).verdict
    assert headline.startswith("Taking the recommended arm scores")
    assert warning.startswith("No fold chose its own values.")
    untested = " ".join(tiny.run(study, tmp_path, test=False).verdict)
    assert "the recommended arm" not in untested and "Every example" not in untested


def test_a_recipe_with_an_arms_runs_in_every_fold_is_counted_once(results, tmp_path):
    folder = Folder(shutil.copytree(results.path, tmp_path / "twin"))
    manifest = folder.read_manifest()
    (setting,) = manifest.settings
    *others, recipe = setting.arms
    runs = others[1].runs | {setting.final_seed: others[2].runs[setting.final_seed]}
    arms = [*others, recipe.model_copy(update={"runs": runs})]
    changed = setting.model_copy(update={"arms": arms, "recommended": "baseline"})
    folder.write_manifest(manifest.model_copy(update={"settings": [changed]}))
    assert list(rx.read(folder.path).table.arm) == ["baseline", "l2", "drop"]


def test_given_folds_may_overlap_and_their_values_serve_no_others(tmp_path):
    def given(seed):
        folds = [*ShuffleSplit(3, test_size=0.4, random_state=seed).split(x)]
        data = rx.Data.from_arrays(x, y, folds=folds)
        return folds, tiny.study(ARMS, data=data, training=TUNED, trials=2, recipe=True)

    x, y = tiny.blobs()
    folds, study = given(0)
    results = tiny.run(study, tmp_path / "first")
    named = results.predictions.query("arm == 'baseline'")
    assert sorted(named.example) == sorted(np.concatenate([test for _, test in folds]))
    assert list(named.label) == [str(y[row]) for row in named.example]
    assert results.table.joint_low.notna().any()
    assert "data=your_data()" in (results.path / "recipe.py").read_text()
    again = tiny.run(study, tmp_path / "again", values=results.path)
    assert list(again.runs.record) == list(results.runs.record)
    with pytest.raises(rx.InputError, match="chosen on examples that this study would test"):
        tiny.run(given(1)[1], tmp_path / "other", values=results.path)
