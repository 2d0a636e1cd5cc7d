"""Metrics against scikit-learn, and a user's own through a whole study."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from scipy.special import expit, softmax
from sklearn import metrics

import regulax as rx
from regulax.execution.identity import metric_entry
from regulax.training.metrics import Loss
from regulax.training.tasks import Classification

RNG = np.random.default_rng(0)
LABELS = RNG.choice(4, 500, p=[0.6, 0.2, 0.15, 0.05])
LOGITS = (RNG.normal(size=(500, 4)) + 2 * np.eye(4)[LABELS]).astype("f4")
CHANCES, PREDICTED = softmax(LOGITS.astype(float), 1), LOGITS.argmax(1)


class Brier(rx.Metric):
    higher_is_better = False
    scale: float = 1.0

    def per_example(self, logits, label):
        errors = jax.nn.softmax(logits) - jax.nn.one_hot(label, len(logits))
        return self.scale * (errors**2).sum()


class F1(rx.Metric):
    higher_is_better = is_fraction = True

    def per_example(self, logits, label):
        said, true = logits.argmax() == 1, label == 1
        return jnp.array([said & true, said, true])

    def from_means(self, means):
        return 2 * means[0] / (means[1] + means[2])


class Errors(rx.Metric):
    higher_is_better, is_fraction = False, True

    def per_example(self, logits, label):
        return logits.argmax() != label


def outcomes(*own):
    task = Classification(4)
    return jax.device_get(task.outcomes((*task.metrics, *own), LOGITS, LABELS))


def test_values_match_scikit_learn():
    found = outcomes(Brier(), F1())
    surplus = CHANCES.max(1) - (PREDICTED == LABELS)
    binned = np.histogram(CHANCES.max(1), 15, (0, 1), weights=surplus)[0]
    expected = [
        metrics.accuracy_score(LABELS, PREDICTED),
        metrics.balanced_accuracy_score(LABELS, PREDICTED),
        metrics.log_loss(LABELS, CHANCES),
        abs(binned).sum() / 500,
        metrics.brier_score_loss(LABELS, CHANCES),
        metrics.f1_score(LABELS == 1, PREDICTED == 1),
    ]
    every = (*Classification.metrics, Brier(), F1())
    assert [m.value(found.results[m.name], LABELS) for m in every] == pytest.approx(expected, 1e-5)


def test_the_breakdown_is_the_confusion_matrix():
    found = Classification(4).breakdown(outcomes(), LABELS)
    matrix = np.diag(found["class_correct"])
    for true, guessed, count in found["confusion"]:
        matrix[true, guessed] = count
    assert (matrix == metrics.confusion_matrix(LABELS, PREDICTED)).all()
    assert found["class_counts"] == matrix.sum(1).tolist()


@pytest.mark.parametrize(("largest", "name"), [(20, "accuracy"), (21, "balanced_accuracy")])
def test_classes_are_unequal_once_one_is_more_than_twice_another(largest, name):
    assert Classification(3).metric(None, "abc", np.array([15, largest, 10])).name == name


def test_a_single_output_is_the_logit_of_the_second_class():
    task, outputs = Classification(2), LOGITS[:, :1]
    tiny.assert_close(task.predict(task.logits(outputs, 500, "net"))[:, 1:], expit(outputs))


@pytest.mark.parametrize("change", [{"balanced": True}, {"higher_is_better": True}])
def test_a_metric_that_is_averaged_or_read_otherwise_reads_no_old_scores(change):
    def key(**attributes):
        return metric_entry(type("Errors", (Errors,), attributes)(), Classification(4)).key

    assert key() == key() != key(**change)


def test_the_loss_of_a_sure_model_is_not_rounded_to_zero():
    assert Loss().per_example(jnp.array([30.0, 0]), 0) == pytest.approx(np.exp(-30), 1e-5, 0)


def test_marks_of_a_metric_that_is_no_mean_spread_as_its_bootstrap_does():
    results = outcomes(F1()).results["f1"]
    marks = F1().marks(results, LABELS)
    draws = RNG.integers(500, size=(2000, 500))
    assert marks.mean() == pytest.approx(F1().value(results, LABELS))
    assert marks.std() / 500**0.5 == pytest.approx(
        F1().from_means(results[draws].mean(1).T).std(), 0.06
    )


def test_an_error_rate_makes_every_choice_and_verdict_that_accuracy_does(tmp_path):
    arms = rx.add_one(
        crushed=rx.L2(rx.LogUniform(3, 30)),
        stop=rx.EarlyStopping.tuned(patience=1),
        l1=rx.L1.tuned(),
    )
    x, y = tiny.blobs(400, seed=2)
    fields = {"data": tiny.data(x_test=x, y_test=y), "seeds": 4, "trials": 3, "recipe": True}
    right, wrong = (
        tiny.run(tiny.study(arms, metric=metric, **fields), tmp_path / name, keep="best")
        for name, metric in (("right", None), ("wrong", Errors()))
    )
    assert "worse" in list(right.table.outcome)
    for column in ("outcome", "methods", "recommended", "chosen_epoch", "test_accuracy"):
        assert list(wrong.table[column]) == list(right.table[column])
    np.testing.assert_allclose(wrong.table.joint_low, -right.table.joint_high)
    np.testing.assert_allclose(wrong.table.validation_score, 1 - right.table.validation_score)
    np.testing.assert_allclose(wrong.runs.test_errors, 1 - right.runs.test_accuracy)
    assert rx.load(wrong.path).seed == rx.load(right.path).seed
    assert "errors in percent (lower is better)" in " ".join(str(wrong).split())
    assert "metric=Errors()" in (wrong.path / "recipe.py").read_text()


def test_a_verdict_does_not_depend_on_the_unit_of_a_metric(tmp_path, no_figures):
    study = tiny.study(rx.add_one(crushed=rx.L2(10.0)), seeds=3)
    rows = {}
    for scale in (1e-4, 1e3):
        own = tiny.study(study.arms, seeds=3, metric=Brier(scale))
        results = tiny.run(own, tmp_path, keep="all")
        rows[scale] = row = results.table.iloc[1]
        assert row.outcome == "worse" and row.difference > 0
        assert "%" not in results.verdict[1] and "points" not in results.verdict[1]
    assert rows[1e3].joint_high / 1e3 == pytest.approx(rows[1e-4].joint_high / 1e-4, 1e-4)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
def test_a_metric_without_a_value_judges_nothing(tmp_path, no_figures):
    class Undefined(Errors):
        def from_means(self, means):
            return 0 * means / 0

    results = tiny.run(tiny.study(rx.add_one(l2=rx.L2()), metric=Undefined()), tmp_path)
    assert results.failures == 4 and results.manifest.settings[0].recommended is None
    assert "undefined is not finite" in results.record("l2", 0).error


class Aimless(rx.Metric):
    per_example = Errors.per_example


class Accuracy(Errors): ...


class Vector(Errors):
    per_example = F1.per_example


class OnHost(Errors):
    def per_example(self, logits, label):
        return float(logits[label])


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (Aimless(), "higher_is_better"),
        (Accuracy(), "rename"),
        (Vector(), "from_means"),
        (OnHost(), "cannot trace OnHost"),
        (Errors, r"write Errors\(\)"),
        ("logloss", "Did you mean 'log_loss'"),
    ],
)
def test_a_faulty_metric_is_refused_before_training(metric, message, tmp_path):
    with pytest.raises(rx.InputError, match=message):
        tiny.run(tiny.study(metric=metric), tmp_path)
    assert not list(tmp_path.iterdir())
