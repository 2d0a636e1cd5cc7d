"""What the reproductions add to the library computes what the papers describe."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import regulax as rx
from regulax.regularizers.catalogue import catalogue
from regulax.study.files import read_study
from regulax.training import evaluation, step
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.tasks import Classification

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


@pytest.fixture
def read(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda name: read_study(EXPERIMENTS / name)


def started(model, methods, shape):
    training = rx.Training(standardize="none")
    blueprint, leaves = Blueprint.of(model, training, methods, Classification(10), shape, "float32")
    values = RunValues.of(0, 100, 1, 1.0, np.zeros(shape[-1]), np.ones(shape[-1]), leaves)
    return blueprint, values, rx.Weights(step.init(blueprint, values).params, {})


def dense(weights, name, x):
    return x @ np.asarray(weights.params[name]["kernel"]) + weights.params[name]["bias"]


def test_the_papers_dropout_masks_in_training_and_scales_in_evaluation(read):
    methods = read("srivastava_table9.py:full").rows["dropout+max_norm"].regularizers
    blueprint, values, weights = started(rx.models.MLP((16,)), methods, (50,))
    x = np.ones((400, 50), "float32")
    hidden = np.maximum(dense(weights, "dense1", 0.8 * x), 0)
    found = evaluation.logits(blueprint, weights, values, x)
    np.testing.assert_allclose(found, dense(weights, "logits", 0.5 * hidden), atol=1e-5)

    # Through one weight of 1, a unit shows what became of its input.
    weights.params["dense1"]["kernel"] = np.eye(50, 16, dtype="float32")
    hooks = blueprint.hooks(values)
    seen = step.apply_model(blueprint, weights, x, hooks, training=True, noise=True)[1]
    masked = np.asarray(seen["dense1:preactivation"])
    assert set(masked.round(5).flat) == {0, 1}
    assert masked.mean() == pytest.approx(0.8, abs=0.02)


def test_late_l1_waits_for_the_last_quarter(read):
    _, late = read("srivastava_table9.py").rows["l2+late_l1"].regularizers
    params = {"dense1": {"kernel": np.array([[1.0, -2.0]])}}
    assert late.penalty(params, 74, 100) == 0
    assert late.penalty(params, 75, 100) == pytest.approx(3 * late.strength)


def test_zhangs_net_has_the_papers_size_and_inputs(read):
    blueprint, values, weights = started(read("zhang_table1.py").model, (), (32, 32, 3))
    assert sum(leaf.size for leaf in jax.tree.leaves(weights.params)) == 1_209_866
    images = np.random.default_rng(0).random((3, 32, 32, 3), "float32")
    centres = [image[2:30, 2:30].ravel() for image in images]
    x = np.array([(centre - centre.mean()) / centre.std() for centre in centres])
    expected = dense(weights, "logits", np.maximum(dense(weights, "dense1", x), 0))
    found = evaluation.logits(blueprint, weights, values, images)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_ioffes_net_sees_black_and_white_only(read):
    blueprint, values, weights = started(read("ioffe_figure1.py").model, (), (2,))
    pixels = np.array([[127, 128], [0, 255], [255, 0]], "float32") / 255
    grey, pure, other = evaluation.logits(blueprint, weights, values, pixels)
    np.testing.assert_allclose(grey, pure, atol=1e-6)
    assert not np.allclose(pure, other, atol=1e-6)


def test_imagenets_model_sees_224_pixels_and_is_evaluated_on_the_centre(read):
    crops, *_ = read("imagenet_resnet50.py").rows["standard"].regularizers
    images = np.random.default_rng(0).random((2, 256, 256, 3), "float32")
    assert crops.on_batch(rx.Batch(images, None), jax.random.key(0)).inputs.shape[1:3] == (224, 224)
    np.testing.assert_array_equal(crops.predict(lambda x: x, images), images[:, 16:240, 16:240])


def test_the_catalogue_study_has_the_arms_of_its_table(read):
    arms = read("fashion_catalogue.py").rows.values()
    found = {type(method) for arm in arms for method in arm.regularizers}
    stored = rx.read(Path(__file__).parents[1] / "results/fashion_catalogue").table.arm
    assert set(read("fashion_catalogue.py").rows) == set(stored)
    assert set(catalogue().values()) - found == {
        *(rx.NoNormalization, rx.ClassWeights, rx.ConcreteDropout, rx.EarlyLearning, rx.FocalLoss),
        *(rx.JacobianPenalty, rx.ManifoldMixup, rx.MeanTeacher, rx.RandAugment, rx.SpectralNorm),
        *(rx.L2SP, rx.LayerDecay, rx.LoRA, rx.Mixout, rx.ProbeFirst, rx.WiseFT, rx.CropBank),
        *(rx.AugMix, rx.RandomResizedCrop),
    }
