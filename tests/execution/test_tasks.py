"""Tables, regression and rare classes, from the data to the report and the final model."""

import dataclasses
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tiny
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import regulax as rx
from regulax import report
from regulax.cli.main import app
from regulax.data import load, split
from regulax.report import figures
from regulax.study.automatic import ablation

DRAW = figures.draw
EVIL = "=<b>$x_1$ & \\end"


def houses(count=150, seed=0, unit=1000.0):
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(30, 200, count), rng.choice(["a", EVIL, "c"], count)
    price = unit * (300 + 2 * area + 90 * (town == "a") + rng.normal(0, 10, count))
    area[::25] = np.nan
    return pd.DataFrame({"town": town, f"price {EVIL}": price, "area": area})


TARGET = houses().columns[1]


def priced(unit=1000.0, **fields):
    data = rx.Data(houses(unit=unit), target=TARGET, test=houses(60, 1, unit))
    arms = {"baseline": (), "ruined": rx.L2(10.0)}
    return tiny.study(arms, data=data, training=tiny.training(epochs=10), seeds=3, **fields)


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "draw", lambda *_: [])
        return tiny.run(priced(), tmp_path_factory.mktemp("houses"), keep="best")


def test_a_regression_is_reported_in_the_target_s_units(regression):
    model, new = rx.load(regression.path, "baseline"), houses(60, 1)
    predicted, true = model.predict(new), new[TARGET]
    run = regression.runs.query("arm == 'baseline' and seed == @model.seed").iloc[0]
    functions = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [function(true, predicted) for function in functions]
    assert [run.test_rmse, run.test_mae, run.test_r2] == pytest.approx(expected, 1e-4)
    assert run.test_r2 > 0.85
    listed = regression.predictions.query("arm == 'baseline'")
    np.testing.assert_allclose(listed[["label", "predicted"]], np.c_[true, predicted], 1e-5)
    assert regression.table.outcome.tolist() == ["reference", "worse"]
    assert "Not clearly better than guessing the mean: ruined." in regression.verdict


def test_the_unit_of_the_target_changes_no_verdict(regression, tmp_path):
    small = tiny.run(priced(unit=1e-12), tmp_path).table
    for column in ("test_rmse", "difference", "joint_low", "joint_high"):
        np.testing.assert_allclose(small[column] * 1e15, regression.table[column], 1e-3)


def test_a_report_draws_a_regression_and_keeps_cell_text_as_text(regression, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "draw", DRAW)
    report.write(regression)
    drawn = {path.stem for path in regression.path.glob("figures/*.png")}
    assert drawn == {"forest", "curves-rmse", "values"}
    assert "<b>" not in (regression.path / "report.html").read_text("utf-8")
    assert "\\end " not in (regression.path / "table.tex").read_text("utf-8")
    monkeypatch.setattr(figures, "draw", lambda *_: [])
    assert report.export(regression, tmp_path).verdict == regression.verdict


def test_yardsticks_are_scikit_learn_s_models_on_the_same_split(regression):
    data = priced().data
    dataset = load(data)
    train, validation, test = vars(split(dataset, data, 0)).values()
    x = np.asarray(dataset.inputs)
    model = HistGradientBoostingRegressor(categorical_features=[1], max_iter=1000, tol=0)
    model.set_params(early_stopping=True)
    model.fit(x[train.rows], train.labels, X_val=x[validation.rows], y_val=validation.labels)
    expected = metrics.root_mean_squared_error(test.labels, model.predict(x[test.rows]))
    linear, boosting = regression.analyses[0].yardsticks
    assert boosting.scores("test")[0].rmse == pytest.approx(expected, 1e-4)
    assert linear.values("test", "r2").min() > 0.85
    assert regression.yardsticks.model.tolist() == ["linear model", "gradient boosting"]
    assert regression.runs.arm.unique().tolist() == ["baseline", "ruined"]


def test_predict_takes_any_table_with_the_columns(regression, tmp_path, capsys, caplog):
    model, new = rx.load(regression.path), houses(5, 2)
    messy = new.drop(columns=TARGET).iloc[:, ::-1].assign(extra="x").rename(columns=str.upper)
    messy.to_csv(path := tmp_path / "new.csv", sep=";", decimal=",", index=False)
    app(["predict", str(regression.path), str(path)], standalone_mode=False)
    header, *rows = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert header == ["path", "value"] and rows[4][0] == f"{path}[4]"
    assert [float(row[1]) for row in rows] == pytest.approx(model.predict(new))
    assert np.isfinite(model.predict(new.assign(town="elsewhere"))).all()
    assert "No known category is in 5 cells of column 'town'" in caplog.text
    with pytest.raises(rx.InputError, match="lacks 1 column: area"):
        model.predict(new.drop(columns="area"))


def test_the_final_model_and_its_onnx_take_a_table_as_described(regression, tmp_path):
    model = rx.finalize(regression.path, tmp_path, study=priced(), onnx=True, workers=0)
    about, new = json.loads((tmp_path / "model.json").read_bytes()), houses(30, 2)
    town, area = about["input"]["columns"]
    assert (town["name"], area["name"]) == ("town", "area")
    new.loc[3, "town"] = "elsewhere"
    codes = [town["categories"].index(t) if t != "elsewhere" else -1 for t in new.town]
    batch = np.float32(np.c_[codes, new.area])
    np.testing.assert_array_equal(model.cells(new), batch)
    [found] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        ["values"], {"inputs": batch}
    )
    np.testing.assert_allclose(found, rx.load(tmp_path).predict(new), 1e-5)


def test_other_test_rows_train_nothing_anew(regression, tmp_path):
    other = houses(40, 5).assign(town="new", area=1e6)
    study = priced()
    study = dataclasses.replace(study, data=dataclasses.replace(study.data, test=other))
    assert tiny.run(study, tmp_path).runs.record.tolist() == regression.runs.record.tolist()


def test_tuning_folds_and_stopping_serve_a_regression_of_images(tmp_path):
    images = np.random.default_rng(0).random((60, 2, 2))
    data = rx.Data.from_arrays(images, 50 + 9 * images[:, 0, 0], folds=2)
    arms = rx.add_one(mixup=rx.Mixup.tuned(), stop=rx.EarlyStopping.tuned())
    arms["mc"] = rx.Dropout(0.05), rx.MCDropout(2)
    study = tiny.study(arms, data=data, metric="r2", trials=2, training=tiny.training(epochs=15))
    results = tiny.run(study, tmp_path)
    assert not results.failures and (results.table.test_r2 > 0.4).all()
    record = results.record("stop", 0)
    assert record.chosen_epoch == 1 + np.argmax(record.history["validation_r2"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"arms": {"a": rx.LabelSmoothing()}}, r"LabelSmoothing \(label_smoothing\) needs classes"),
        ({"arms": {"a": rx.FocalLoss()}}, "FocalLoss .* needs classes"),
        ({"arms": {"a": rx.EarlyLearning()}}, "EarlyLearning .* needs classes"),
        ({"arms": {"a": rx.EarlyStopping("validation_accuracy")}}, "this is a regression"),
        ({"arms": {"a": rx.Arm(data={"label_noise": 0.1})}}, "label_noise needs classes"),
        ({"metric": "auc"}, "a regression, which auc does not score"),
        ({"data": tiny.data(), "metric": "rmse"}, "a classification, which rmse does not score"),
    ],
)
def test_what_needs_the_other_task_is_refused(tmp_path, fields, message):
    with pytest.raises(rx.InputError, match=message):
        tiny.run(dataclasses.replace(priced(), **fields), tmp_path)


def test_ablate_picks_methods_that_suit_a_regression():
    study = ablation(rx.Data(houses(), target=TARGET), folds=5)
    assert "mixup" in study.arms and "label_smoothing" not in study.arms and study.data.folds == 5


def rare(count, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(count) < 0.08
    return rng.normal(size=(count, 3)) + 0.7 * y[:, None], np.where(y, "ill", "well")


def screening(y_test=None, **fields):
    x, y = rare(900, 1)
    data = rx.Data.from_arrays(*rare(600, 0), x_test=x, y_test=y if y_test is None else y_test)
    return tiny.study(data=data, training=tiny.training(epochs=12), **fields)


@pytest.mark.parametrize(
    ("metric", "function", "least"),
    [
        (None, metrics.balanced_accuracy_score, 0.66),
        ("f1", lambda *both: metrics.f1_score(*both, pos_label="ill"), 0.22),
    ],
)
def test_the_decision_rule_suits_the_metric_and_stays_with_the_model(
    tmp_path, metric, function, least
):
    study, (x, y) = screening(metric=metric, seeds=5), rare(900, 1)
    results, name = tiny.run(study, tmp_path / "study", keep="best"), metric or "balanced_accuracy"
    model = rx.load(results.path)
    run = results.runs.set_index("seed").loc[model.seed]
    assert run[f"test_{name}"] == pytest.approx(function(y, model.predict(x)))
    assert run.test_accuracy == pytest.approx(metrics.accuracy_score(y, model.predict(x)))
    assert results.predictions.predicted.tolist() == model.predict(x).tolist()
    assert results.table[f"test_{name}"][0] > least
    assert any(sentence.startswith("Every arm beats guessing") for sentence in results.verdict)
    final = rx.finalize(results.path, tmp_path / "model", study=study, workers=0, progress=False)
    assert final.offsets[0] > 0.3 and function(y, final.predict(x)) > least


def test_the_rule_never_sees_test_labels_and_can_be_switched_off(tmp_path):
    def offsets(study):
        return tiny.run(study, tmp_path).record("baseline", 0).test.offsets

    assert offsets(screening()) == offsets(screening(rare(900, 2)[1])) != []
    assert offsets(screening(decision="likeliest")) == offsets(screening(metric="accuracy")) == []


def test_auc_drives_stopping_and_is_held_against_its_own_chance(tmp_path):
    study = screening(metric="auc", arms={"a": rx.EarlyStopping("validation_metric")})
    results, (x, y) = tiny.run(study, tmp_path, keep="best"), rare(900, 1)
    model = rx.load(tmp_path)
    record = results.record("a", model.seed)
    expected = metrics.roc_auc_score(y == "ill", model.probabilities(x)[:, 0])
    assert record.test.auc == pytest.approx(expected, 1e-4)
    assert record.chosen_epoch == 1 + np.argmax(record.history["validation_auc"])
    assert "Every arm beats guessing (50.0% AUC)." in results.verdict


def test_brief_trials_of_a_recipe_share_a_program_and_score_as_they_would_alone(
    tmp_path, monkeypatch
):
    arms = rx.add_one(
        dropout=rx.Dropout.tuned(), l2=rx.L2.tuned(), smooth=rx.LabelSmoothing.tuned()
    )
    study = tiny.study(arms, trials=1, recipe=True, metric="log_loss")

    def trials(out):
        found = tiny.run(study, out).manifest.settings[0].arms[-1].trials
        records = (json.loads((out / f"records/{own.runs[0]}.json").read_bytes()) for own in found)
        return [own.score for own in found], {own["identity"]["program"] for own in records}

    scores, programs = trials(tmp_path)
    monkeypatch.setattr("regulax.execution.stages._BRIEF", 0)
    alone, their_programs = trials(tmp_path)
    assert len(programs) == 1 < len(their_programs) and scores == pytest.approx(alone, 1e-4)


def test_no_rule_is_fitted_to_examples_that_were_trained_on(tmp_path):
    results = tiny.run(screening(refit=True), tmp_path)
    assert results.record("baseline", 0).test.offsets == []
    assert any("only where they are the likeliest" in sentence for sentence in results.verdict)


def test_yardsticks_weigh_the_classes_if_a_net_does_so_in_place_of_a_rule(tmp_path):
    x, y = rare(600, 0)
    data = rx.Data(pd.DataFrame(x).assign(label=y), target="label", validation=0)
    study = tiny.study({"weighted": rx.ClassWeights()}, data=data, seeds=1)
    _, boosting = tiny.run(study, tmp_path).analyses[0].yardsticks
    dataset = load(data)
    train, _, test = vars(split(dataset, data, 0)).values()
    model = HistGradientBoostingClassifier(class_weight="balanced", early_stopping=False)
    model.fit(dataset.inputs[train.rows], train.labels)
    expected = metrics.log_loss(test.labels, model.predict_proba(dataset.inputs[test.rows]))
    assert boosting.scores("test")[0].loss == pytest.approx(expected, 1e-3)


def test_a_study_may_have_both_tasks(tmp_path):
    data = {"classes": tiny.data(), "prices": rx.Data(houses(), target=TARGET)}
    results = tiny.run(tiny.study({"a": (), "b": rx.L2()}, data=data), tmp_path)
    assert set(pd.read_csv(tmp_path / "predictions.csv").setting) == set(data)
    assert results.across.difference[1:].isna().all()


def test_r2_is_refused_where_a_fold_has_one_value(tmp_path):
    y = np.r_[np.zeros(57), 1.5, 2.5, 3.5]
    data = rx.Data.from_arrays(tiny.blobs(60)[0], y, task="regression", folds=5)
    with pytest.raises(rx.InputError, match="is undefined"):
        tiny.run(tiny.study(data=data, metric="r2"), tmp_path)
