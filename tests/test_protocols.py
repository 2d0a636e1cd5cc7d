"""What the reproductions add to the library computes what the papers describe."""

import dataclasses
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import tiny
from scipy import special, stats

import regulax as rx
from regulax.data import load, split
from regulax.study.files import read_study
from regulax.training import evaluation, step
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.tasks import Classification, Regression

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


@pytest.fixture
def uci(tmp_path, monkeypatch):
    """Made-up sets in the authors' layout, with two splits each."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 3))
    files = {"data": np.c_[x, 400 + 9 * x[:, 0]], "index_features": range(3), "index_target": [3]}
    files |= {"n_splits": [2], "dropout_rates": [0.005, 0.01, 0.05, 0.1], "tau_values": [1, 2, 3]}
    for number, order in enumerate((np.arange(50), np.arange(50)[::-1])):
        files |= {f"index_train_{number}": order[:45], f"index_test_{number}": order[45:]}
    for name in ("concrete", "energy", "wine-quality-red", "yacht", "kin8nm", "power-plant"):
        (folder := tmp_path / "tables/uci" / name).mkdir(parents=True)
        for file, numbers in files.items():
            np.savetxt(folder / f"{file}.txt", numbers)
    monkeypatch.setenv("REGULAX_DATA", str(tmp_path))


def test_gals_study_tries_the_whole_grid_on_the_last_fifth_and_refits(read, uci, tmp_path):
    study = read("gal_uci.py:yacht")
    dataset = load(data := study.data["yacht"])
    held_out = dataset.places_of(split(dataset, data, 7, 1).validation.rows)
    assert sorted(held_out) == sorted(f"row[{row}]" for row in range(5, 14))

    method = dataclasses.replace(study.arms["mc_dropout"], samples=5)
    results = tiny.run(
        dataclasses.replace(study, arms={"mc": method}).with_epochs(1), tmp_path / "out"
    )
    (arm,) = results.manifest.settings[0].arms
    for seed in (0, 1):
        trials = [trial for trial in arm.trials if trial.seed == seed]
        assert len({repr(trial.values) for trial in trials}) == 12
        chosen = {name: own.by_seed[seed] for name, own in arm.ranges.items()}
        assert chosen == max(trials, key=lambda trial: trial.score).values
        assert results.record("mc", seed).train.count == 45
    assert results.yardsticks.empty  # they have no samples, and so no likelihood
    assert read("gal_uci_ablate.py").data.fold_count == 2


def test_gals_penalty_and_likelihood_are_in_the_targets_units(read, uci):
    study = read("gal_uci.py")
    method = dataclasses.replace(study.arms["mc_dropout"], rate=0.1, precision=0.25, samples=400)
    training = rx.Training(standardize="none")
    blueprint, leaves = Blueprint.of(study.model, training, [method], Regression(), (3,), "float32")
    values = RunValues.of(0, 100, 1, 1.0, np.zeros(3), np.ones(3), leaves)
    values = values._replace(fitted=np.float32([400, 9]))
    weights = rx.Weights(step.init(blueprint, values).params, {})
    assert [site.id for site in blueprint.anatomy.sites if method.acts_at(site)] == [
        "input",
        "dense1:output",
    ]
    squares = sum((np.asarray(layer["kernel"]) ** 2).sum() for layer in weights.params.values())
    assert method.penalty(weights.params, 100) == pytest.approx(1e-4 * 0.9 / 50 * squares)

    (row,) = evaluation.logits(blueprint, weights, values, np.ones((1, 3), "float32"))
    samples = np.asarray(row[2:], float)
    assert len(set(samples)) > 100 and row[0] == pytest.approx(samples.mean())
    expected = special.logsumexp(stats.norm.logpdf(403, samples, 2), b=1 / 400)
    assert study.metric.per_example(row, 403) == pytest.approx(expected, abs=1e-3)


def test_greydanus_nets_have_the_published_sizes(read, monkeypatch):
    made = {"x": np.zeros((20, 40)), "y": np.arange(20) % 10}
    made |= {f"{key}_test": value for key, value in made.items()}
    monkeypatch.setattr("mnist1d.data.make_dataset", lambda arguments: made)
    study = read("greydanus_mnist1d.py")
    models = [arm.model or study.model for arm in study.rows.values()]
    params = [started(model, (), (40,))[2].params for model in models]
    assert [sum(w.size for w in jax.tree.leaves(own)) for own in params] == [410, 15_210, 5210]
    for leaf in params[2]["Conv_1"].values():  # 75 inputs a unit
        assert 0.8 < abs(leaf).max() * 75**0.5 <= 1


@pytest.fixture
def kadra(read, tmp_path, monkeypatch):
    """The study, on made-up files with the quirks of UCI's."""
    rows = [f"{20 + n}, {'Private' if n % 3 else '?'}, " + "0, " * 12 for n in range(100)]
    rows = [row + ("<=50K" if n % 4 else ">50K") for n, row in enumerate(rows)]
    (folder := tmp_path / "tables").mkdir()
    (folder / "adult.data").write_text("\n".join(rows[:70]) + "\n\n")
    (folder / "adult.test").write_text("|1x3 Cross validator\n" + ".\n".join(rows[70:]) + ".\n")
    monkeypatch.setenv("REGULAX_DATA", str(tmp_path))
    return read("kadra_adult.py")


def test_kadras_split_is_60_20_20_of_both_files(kadra):
    dataset = load(data := kadra.data["adult"])
    parts = split(dataset, data, 0)
    assert dataset.classes == ("<=50K", ">50K")
    assert [len(parts.train), len(parts.validation), len(parts.test)] == [60, 20, 20]


def test_kadras_rate_restarts_after_15_and_45_epochs(kadra):
    expected = [(1 + np.cos(np.pi * np.arange(n) / n)) / 2 for n in (150, 300, 600)]
    steps = np.arange(1050)
    found = kadra.training.optimizer.schedule.factor(steps, steps // 10, 1050)
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-5)


def test_kadras_cutout_hides_its_share_of_the_cells(kadra):
    (cutout,) = (m for m in kadra.rows["cocktail"].regularizers if m.method_name() == "row_cutout")
    batch = rx.Batch(np.full((100, 100), 3.0), None)
    found = dataclasses.replace(cutout, share=0.3).on_batch(batch, jax.random.key(0)).inputs
    assert set(np.ravel(found).tolist()) == {0, 3}
    assert (found == 0).mean() == pytest.approx(0.3, abs=0.02)
