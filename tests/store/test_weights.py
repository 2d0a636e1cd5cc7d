import shutil

import numpy as np
import pytest
import tiny
from flax import linen as nn

import regulax as rx
from regulax.execution.worker import Worker

pytestmark = pytest.mark.usefixtures("no_figures")
X, LABELS = tiny.blobs(31, seed=1)


def log_loss(classifier):
    return -np.log(classifier.probabilities(X)[np.arange(31), LABELS]).mean()


def test_each_arms_best_seed_is_kept_and_repeats_its_test_score(tmp_path):
    noisy = (rx.Dropout(0.3), rx.MCDropout(3), rx.InputNoise(), rx.BatchNorm(), rx.EMA(0.5))
    results = tiny.run(tiny.study(rx.add_one(noisy=noisy), seeds=3), tmp_path, keep="best")
    assert len(list(tmp_path.glob("weights/*"))) == 2
    assert rx.load(tmp_path).arm == results.manifest.settings[0].recommended
    for arm, runs in results.runs.groupby("arm"):
        classifier = rx.load(tmp_path, arm)
        record = results.record(arm, classifier.seed)
        assert record.validation.accuracy == runs.validation_accuracy.max()
        assert (classifier.predict(X) == LABELS.astype(str)).mean() == record.test.accuracy
        assert log_loss(classifier) == pytest.approx(record.test.loss, rel=1e-5)


@pytest.mark.parametrize("seeds", [(0, 1), (1, 0)])
def test_the_best_seed_is_trained_once_whether_it_comes_first_or_last(seeds, tmp_path, monkeypatch):
    train, trained = Worker._train, []

    def spy(self, jobs):
        trained.extend(job.run.seed for job in jobs)
        train(self, jobs)

    monkeypatch.setattr(Worker, "_train", spy)
    tiny.run(tiny.study(seeds=seeds), tmp_path, keep="best")
    assert tuple(trained) == seeds and len(list(tmp_path.glob("weights/*"))) == 1


def test_weights_that_are_wanted_and_missing_are_trained_again(tmp_path):
    tiny.run(tiny.study(), tmp_path, keep="best")
    shutil.rmtree(tmp_path / "weights")
    with pytest.raises(rx.InputError, match="--keep best"):
        rx.load(tmp_path)
    tiny.run(tiny.study(), tmp_path, keep="all")
    tiny.run(tiny.study(), tmp_path, keep="best")
    assert [rx.load(tmp_path, seed=seed).seed for seed in (0, 1)] == [0, 1]


def test_a_failure_while_training_for_weights_loses_no_record(tmp_path, monkeypatch):
    before = tiny.outcomes(tiny.run(tiny.study(), tmp_path))
    monkeypatch.delattr(Worker, "_train")
    assert tiny.outcomes(tiny.run(tiny.study(), tmp_path, keep="best")) == before


class Mine(nn.Module):
    activation: object = nn.relu
    classes: int = 0

    @nn.compact
    def __call__(self, x):
        x = rx.site(nn.Dense(8)(x), "hidden", "preactivation")
        return nn.Dense(self.classes)(self.activation(x))


def test_a_users_model_loads_with_its_study(tmp_path):
    study = tiny.study({"a": rx.BatchNorm()}, model=Mine(nn.tanh), seeds=1)
    record = tiny.run(study, tmp_path, keep="best").record("a", 0)
    with pytest.raises(rx.InputError, match="your class Mine"):
        rx.load(tmp_path)
    assert log_loss(rx.load(tmp_path, study=study)) == pytest.approx(record.test.loss, rel=1e-5)


def test_new_arrays_are_read_on_the_training_scale(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (40, 4, 4))
    data = rx.Data.from_arrays(images, np.arange(40) % 2, image_size=2)
    tiny.run(tiny.study(data=data, seeds=1), tmp_path, keep="best")
    classifier, dark = rx.load(tmp_path), images[:1] % 2
    together = classifier.probabilities(np.r_[dark, images])
    tiny.assert_close(classifier.probabilities(dark), together[:1])
    tiny.assert_close(classifier.probabilities(np.uint8(images)), together[1:])
    for wrong in (images / 255, images[0]):
        with pytest.raises(rx.InputError):
            classifier.probabilities(wrong)
