"""Further test sets and corruptions: named in a study, or added to a finished one."""

import dataclasses

import made_up
import numpy as np
import pandas as pd
import pytest
import tiny
from PIL import Image
from scipy import optimize, special, stats

import regulax as rx
from regulax import report
from regulax.data import corruptions, load, shifted, split

ARMS = {"baseline": (), "ruined": rx.L2(3.0)}
NAMES = np.array(["cat", "dog", "eel"])


def named(count, seed, spread=1.5):
    x, y = tiny.blobs(count, seed=seed, spread=spread)
    return x, NAMES[y]


def animals(**fields):
    x, y = named(60, 1)
    data = rx.Data.from_arrays(*named(90, 0), x_test=x, y_test=y)
    return tiny.study(ARMS, data=data, **{"seeds": 3} | fields)


def pictures(**fields):
    x, y = made_up.photos(12, seed=1)
    data = rx.Data.from_arrays(*made_up.photos(), x_test=x, y_test=y)
    return tiny.study(ARMS, **{"data": data} | fields)


def value(results, test_set, arm="baseline", metric="accuracy"):
    return results.scores.set_index(["arm", "test_set", "metric"]).loc[arm, test_set, metric]


def models(results, arm="baseline"):
    return [rx.load(results.path, arm, seed=seed) for seed in results.manifest.seeds]


def test_classes_are_matched_by_name_and_arms_are_paired(tmp_path):
    x, y = named(120, 2, spread=1)
    x, y = x[y != "cat"], y[y != "cat"]
    results = tiny.run(animals(tests={"far": rx.Data.from_arrays(x, y)}), tmp_path, keep="all")
    right = {arm: [(own.predict(x) == y).mean() for own in models(results, arm)] for arm in ARMS}
    row = value(results, "far", "ruined")
    assert row.value == pytest.approx(np.mean(right["ruined"]))
    expected = stats.ttest_rel(right["ruined"], right["baseline"]).confidence_interval()
    assert (row.difference_low, row.difference_high) == pytest.approx(expected)
    assert any(sentence.startswith("On far, ") for sentence in results.verdict)


def test_a_test_set_like_the_study_s_own_gets_its_very_scores(tmp_path):
    results = tiny.run(animals(tests={"same": rx.Data.from_arrays(*named(60, 1))}), tmp_path)
    for metric in ("accuracy", "scaled_calibration_error"):
        own, same = (value(results, name, "ruined", metric) for name in ("test", "same"))
        pd.testing.assert_series_equal(own, same, check_names=False)


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        (lambda: {"x": rx.Data.from_arrays(*tiny.blobs(seed=5))}, "3 classes that the study lacks"),
        (lambda: {"x": rx.Data.from_arrays(*named(90, 0))}, "was trained or tuned on"),
        (lambda: {"x": rx.Data.from_arrays(np.eye(3), NAMES)}, "The test set 'x'"),
        (lambda: {"test": "digits"}, "cannot be called 'test'"),
        (lambda: {"x": {"other": "digits"}}, "no data set of the study named 'other'"),
    ],
)
def test_a_test_set_that_cannot_serve_is_refused_before_training(tmp_path, tests, message):
    with pytest.raises(rx.InputError, match=message):
        tiny.run(animals(tests=tests()), tmp_path)
    assert not tiny.stamps(tmp_path)


def test_examples_that_were_trained_on_are_left_out(tmp_path):
    x, y = map(np.concatenate, zip(named(30, 2), (own[:9] for own in named(90, 0)), strict=True))
    results = tiny.run(animals(tests={"far": rx.Data.from_arrays(x, y)}), tmp_path)
    [entry] = results.manifest.settings[0].test_sets
    assert entry.count == 30 and "9 examples were left out" in entry.notes[0]


@pytest.mark.parametrize(("keep", "said"), [("all", "Scoring 6 runs"), ("none", "Training 6 runs")])
def test_scoring_later_gives_what_the_study_would_have(tmp_path, capsys, keep, said):
    tests = {"far": rx.Data.from_arrays(*named(40, 2))}
    before = tiny.run(animals(), tmp_path / "later", keep=keep)
    later = rx.score(before.path, tests, study=animals(), workers=0)
    assert said in capsys.readouterr().err
    pd.testing.assert_frame_equal(later.table, before.table)
    pd.testing.assert_frame_equal(later.scores, tiny.run(animals(tests=tests), tmp_path).scores)


def test_a_changed_study_is_not_scored(tmp_path):
    tiny.run(animals(), tmp_path)
    other = animals(training=tiny.training(epochs=2))
    with pytest.raises(rx.InputError, match="not those that the study now gives"):
        rx.score(tmp_path, {"far": rx.Data.from_arrays(*named(40, 2))}, study=other, workers=0)


def test_corruptions_are_averaged_and_alike_for_every_way_to_run(tmp_path):
    results = tiny.run(pictures(corruptions=True), tmp_path / "a", keep="all")
    x, y = made_up.photos(12, seed=1)
    rows = results.scores.query("arm == 'baseline' and metric == 'accuracy'")
    each = rows[rows.test_set.str.startswith("corrupted/")]
    assert len(each) == 40 and value(results, "corrupted").value == pytest.approx(each.value.mean())
    faint = corruptions.corrupted(x, 255, "contrast", 5, None)
    losses = [-np.log(own.probabilities(faint)[range(12), y]).mean() for own in models(results)]
    record = results.record("baseline", 0)
    assert record.scores["corrupted/contrast-5"].loss == pytest.approx(losses[0], 1e-4)
    packed = tiny.run(pictures(corruptions=True), tmp_path / "b", strategy="pack", stream=True)
    np.testing.assert_allclose(packed.scores.value, results.scores.value, atol=1e-3)
    exported = report.export(results, tmp_path / "c")
    pd.testing.assert_series_equal(*(value(r, "corrupted", "ruined") for r in (exported, results)))


def test_each_fold_is_scored_on_its_own_corrupted_examples(tmp_path):
    data = rx.Data.from_arrays(*made_up.photos(), folds=3)
    results = tiny.run(pictures(data=data, corruptions=True), tmp_path, keep="all")
    dataset = load(data)
    part = split(dataset, data, 1, 1).test
    x, y = corruptions.corrupted(dataset.inputs[part.rows], 255, "contrast", 5, None), part.labels
    loss = -np.log(rx.load(tmp_path, "baseline", seed=1).probabilities(x)[range(16), y]).mean()
    found = results.record("baseline", 1).scores["corrupted/contrast-5"]
    assert found.loss == pytest.approx(loss, 1e-4)


def test_corruptions_need_images(tmp_path):
    with pytest.raises(rx.InputError, match="Corruptions are for images"):
        tiny.run(animals(corruptions=True), tmp_path)


def test_published_arrays_are_split_by_severity_and_a_folder_is_resized(tmp_path):
    (folder := tmp_path / "C").mkdir()
    x, y = made_up.photos(10, seed=3)
    np.save(folder / "labels.npy", np.tile(y, 5))
    np.save(folder / "fog.npy", np.concatenate([x] * 4 + [x[:, :, ::-1]]))  # a flip swaps classes
    np.save(folder / "spatter.npy", np.concatenate([x[:, :, ::-1]] * 5))
    for number, (image, label) in enumerate(zip(x, y, strict=True)):
        (path := tmp_path / f"large/{label}/{number}.png").parent.mkdir(exist_ok=True, parents=True)
        Image.fromarray(image).resize((24, 24)).save(path)
    results = tiny.run(pictures(tests={"C": folder, "large": tmp_path / "large"}), tmp_path / "out")
    names = "C/fog-4", "C/fog-5", "C/spatter-1", "C", "large"
    assert [value(results, name).value for name in names] == pytest.approx([1, 0, 0, 0.8, 1])


def test_a_table_is_encoded_as_the_study_s_own(tmp_path):
    def frame(seed):
        rng = np.random.default_rng(seed)
        size, town = rng.normal(size=80), rng.choice([*"abcd"][seed:], 80)
        return pd.DataFrame({"size": size, "town": town, "y": size + 3 * (town == "c")})

    (other := frame(2))[["y", "town", "size"]].to_csv(tmp_path / "other.csv", index=False)
    study = tiny.study(data=rx.Data(frame(1), target="y"), tests={"o": tmp_path / "other.csv"})
    results = tiny.run(study, tmp_path / "out", keep="all")
    errors = [np.sqrt(np.mean((own.predict(other) - other.y) ** 2)) for own in models(results)]
    assert value(results, "o", metric="rmse").value == pytest.approx(np.mean(errors), 1e-4)


def test_the_temperature_is_the_best_on_validation_data(tmp_path):
    study = dataclasses.replace(animals(), training=tiny.training(epochs=40))
    results, dataset = tiny.run(study, tmp_path, keep="all"), load(study.data)
    model, parts = models(results)[0], split(dataset, study.data, 0)

    def scaled(part, temperature):
        logs = np.log(model.probabilities(dataset.inputs[part.rows]).astype(float))
        return special.softmax(logs / temperature, 1)

    def loss(temperature, part=parts.validation):
        return -np.log(scaled(part, temperature)[range(len(part)), part.labels]).mean()

    found = results.record("baseline", 0).test
    best = optimize.minimize_scalar(loss, bounds=(0.1, 20)).x
    assert found.temperature == pytest.approx(best, 0.01)
    assert found.values["scaled_loss"] == pytest.approx(loss(found.temperature, parts.test), 1e-4)
    chances = scaled(parts.test, found.temperature)
    sure, right = chances.max(1), chances.argmax(1) == parts.test.labels
    error = abs(np.bincount(np.ceil(15 * sure).astype(int), sure - right)).sum() / len(sure)
    assert found.values["scaled_calibration_error"] == pytest.approx(error, 1e-3)


def test_a_test_set_for_one_data_set_leaves_that_of_another(tmp_path):
    np.savez(path := tmp_path / "far.npz", **dict(zip("xy", named(40, 2), strict=True)))
    study = tiny.study(data=dict.fromkeys("ab", animals().data))
    tiny.run(study, out := tmp_path / "out", keep="all")
    for name in "ab":
        scores = rx.score(out, {"far": {name: path}}, study=study, workers=0, progress=False).scores
    assert set(scores.query("test_set == 'far'").setting) == {"a", "b"}


def test_what_one_arm_has_seen_is_left_out_for_all(tmp_path):
    (x, y), (x_test, y_test) = named(60, 2), named(60, 1)
    more = rx.Data.from_arrays(x[:45], y[:45], x_test=x_test, y_test=y_test)
    arms = {"baseline": (), "more": rx.Arm(data=more)}
    study = dataclasses.replace(animals(tests={"far": rx.Data.from_arrays(x, y)}), arms=arms)
    results = tiny.run(study, tmp_path)
    assert [results.record(arm, 0).scores["far"].count for arm in arms] == [15, 15]


def test_only_rows_that_are_equal_by_chance_stay(tmp_path):
    def tested(x, y):
        data = rx.Data.from_arrays(
            np.r_[x, x[:9]], np.r_[y, y[:9]], x_test=x[:30] + 9, y_test=y[:30]
        )
        other = rx.Data.from_arrays(np.r_[x, x[:20] + 5], np.r_[y, y[:20]])
        results = tiny.run(tiny.study(data=data, tests={"o": other}), tmp_path)
        return results.manifest.settings[0].test_sets[0].count

    x, y = named(200, 0)
    assert (tested(x, y), tested(np.float32(x > 0.5), y)) == (20, 220)


def test_dim_images_are_corrupted_in_their_own_range():
    x, y = made_up.photos()
    dataset = load(rx.Data.from_arrays(x // 14, y))
    noisy = shifted.corrupted(dataset, np.arange(48), "dim")[0].dataset.inputs
    assert 0 < abs(noisy - dataset.inputs.astype(float)).mean() < 1


def test_the_protocol_is_true_of_arms_that_differ(tmp_path):
    arms = {"lo": rx.L2(rx.LogUniform(1e-5, 1e-4)), "hi": rx.L2(rx.LogUniform(0.3, 1))}
    arms["wide"] = rx.Arm(model=rx.models.MLP(hidden=(9,)))
    layout = rx.Layout(["test:scaled_loss"], {"wide": "Wider"})
    text = tiny.run(tiny.study(arms, trials=2, refit=True, layout=layout), tmp_path).protocol
    assert "0.0001) for lo" in text and "1) for hi" in text and "differed in Wider" in text
    assert "as far as those differences allow" in text and "Temperatures" not in text
    assert "Wider & " in (tmp_path / "paper.tex").read_text()


def test_corruptions_pass_through_a_frozen_stem(tmp_path):
    model = rx.models.Pretrained(made_up.weights(tmp_path / "weights"))
    results = tiny.run(pictures(model=model, corruptions=True), tmp_path / "out", keep="all")
    x, y = made_up.photos(12, seed=1)
    chances = models(results)[0].probabilities(corruptions.corrupted(x, 255, "contrast", 5, None))
    found = results.record("baseline", 0).scores["corrupted/contrast-5"]
    assert found.loss == pytest.approx(-np.log(chances[range(12), y]).mean(), 1e-3)


def test_a_further_table_s_names_keep_their_spelling(tmp_path):
    for seed, name in enumerate("ab"):
        x = np.random.default_rng(seed).normal(size=60)
        frame = pd.DataFrame({"x": x, "kind": ["2.5", "2.50", "z"] * 20, "y": ["1.1", "1.10"] * 30})
        frame[(frame.kind != "z") | (name == "a")].to_csv(tmp_path / f"{name}.csv", index=False)
    data = rx.Data(tmp_path / "a.csv", target="y", task="classification")
    [(found, *_)] = shifted.read(rx.Data(tmp_path / "b.csv"), load(data), data)
    assert np.bincount(found.labels).tolist() == [20, 20]
    assert set(found.inputs[:, 0]) == {0, 1}
