import shutil
import subprocess
import sys

import jax
import made_up
import numpy as np
import pytest
import tiny
from flax import linen as nn

import regulax as rx
from regulax.config.forms import to_form
from regulax.deploy import onnx_export
from regulax.execution.worker import Worker
from regulax.regularizers.normalization import default_of, with_default
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.step import init_model
from regulax.training.tasks import Classification

pytestmark = pytest.mark.usefixtures("no_figures")
WITHOUT_JAX = """
import sys
sys.modules["jax"] = sys.modules["regulax"] = None
import numpy as np, onnxruntime
for name in sys.argv[1:]:
    session, given = onnxruntime.InferenceSession(name), np.load("wanted.npz")
    for size in (1, len(given["x"])):
        [found] = session.run(["probabilities"], {"inputs": given["x"][:size]})
        np.testing.assert_allclose(found, given[name][:size], rtol=0, atol=1e-4, err_msg=name)
"""
MODELS = [
    rx.models.MLP(hidden=(8,), activation="gelu"),
    rx.models.ToyMLP(),
    rx.models.CNN(channels=(4, 4), hidden=8),
    rx.models.SceneCNN(),
    *map(rx.models.FruitCNN, ("max", "average", "global_average")),
    rx.models.ResNet18(width=4),
    rx.models.ResNet18(preactivation=True, width=4),
    rx.models.ResNet20(),
    rx.models.ResNet50(),
    rx.models.WideResNet(depth=10, widen=1),
    rx.models.ViT(width=8, depth=1, heads=2),
]


def assert_agree(folder, x, wanted):
    np.savez(folder / "wanted.npz", x=np.float32(x), **wanted)
    command = [sys.executable, "-c", WITHOUT_JAX, *wanted]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (said.returncode, said.stderr) == (0, "")


def finalize(folder, study, onnx=True):
    options = {"study": study, "workers": 0, "progress": False}
    return rx.finalize(folder / "study", folder / "model", onnx=onnx, **options)


def test_a_trained_cnn_gives_the_same_probabilities(tmp_path, capsys):
    images = np.random.default_rng(0).integers(0, 256, (40, 9, 8, 3), np.uint8)
    data, training = rx.Data.from_arrays(images, np.arange(40) % 2), tiny.training(epochs=1)
    study = tiny.study(
        {"a": rx.BatchNorm()}, data=data, model=MODELS[2], training=training, seeds=1
    )
    tiny.run(study, tmp_path / "study")
    classifier = finalize(tmp_path, study)
    assert capsys.readouterr() == ("", "")
    assert_agree(tmp_path / "model", images / 255, {"model.onnx": classifier.probabilities(images)})
    # Trying the export first has no bearing on training, and no stale export stays behind.
    (tmp_path / "model/wanted.npz").unlink()
    tiny.assert_close(finalize(tmp_path, study, onnx=False).weights, classifier.weights, atol=0)
    assert not (tmp_path / "model/model.onnx").exists()


def test_features_are_repaired_inside_the_model(tmp_path):
    x, labels = tiny.blobs()
    x[:2, 0], x[:, 1] = (-99_999, 1e9), x[:, 1] + 1e6
    training = tiny.training(precision="bfloat16")
    study = tiny.study(data=rx.Data.from_arrays(x, labels), training=training, seeds=1)
    tiny.run(study, tmp_path / "study")
    classifier, x = finalize(tmp_path, study), np.float32(x)
    assert len(classifier._about["preprocessing"]["repairs"]) == 2
    assert_agree(tmp_path / "model", x, {"model.onnx": classifier.probabilities(x)})
    tiny.assert_close(jax.jit(classifier.apply)(x), classifier.probabilities(x))
    assert np.isfinite(jax.jit(jax.grad(lambda x: classifier.apply(x)[:, 0].sum()))(x)).all()


class Counting(nn.Module):
    classes: int = 0

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.classes)(x.reshape(len(x), -1))


@pytest.mark.parametrize(
    ("model", "methods", "words"),
    [
        (tiny.MODEL, (rx.Dropout(), rx.MCDropout(2)), "MLP with MCDropout cannot be exported"),
        (Counting(), (), r"Counting cannot be exported.*x.shape\[0\] for len"),
    ],
)
def test_what_cannot_be_exported_is_refused_before_training(
    tmp_path, monkeypatch, model, methods, words
):
    tiny.run(study := tiny.study({"a": methods}, model=model, seeds=1), tmp_path / "study")
    monkeypatch.delattr(Worker, "train")
    with pytest.raises(rx.InputError, match=words):
        finalize(tmp_path, study)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("kind", "train"),
    [
        ("dinov2", "head"),
        *(pytest.param(*own, marks=pytest.mark.slow) for own in [("resnet", 1), ("dinov2", "all")]),
    ],
)
def test_a_pretrained_model_leaves_with_its_stem(kind, train, tmp_path):
    images, labels = made_up.photos()
    model = rx.models.Pretrained(made_up.weights(tmp_path / "weights", kind), train)
    data = rx.Data.from_arrays(images, labels, copies="keep")
    tiny.run(
        study := tiny.study({"a": rx.Flip()}, data=data, model=model, seeds=1), tmp_path / "study"
    )
    expected = finalize(tmp_path, study).probabilities(images)
    for gone in ("weights", "study"):
        shutil.rmtree(tmp_path / gone)
    tiny.assert_close(rx.load(tmp_path / "model").probabilities(images), expected, 0)
    assert np.ptp(expected[:, 0]) > 1e-3
    assert_agree(tmp_path / "model", images / 255, {"model.onnx": expected})


def test_no_built_in_model_is_left_out():
    assert {"Pretrained", *(type(model).__name__ for model in MODELS)} == set(rx.models.__all__)


def with_random_weights(model, methods, x, standardize):
    """Offsets and statistics are moved from where they start, so that a mistake in them shows."""
    rng, shape, methods = np.random.default_rng(0), x.shape[1:], with_default(model, methods)
    facts = Classification(2), shape, "float32"
    blueprint, leaves = Blueprint.of(model, rx.Training(), methods, *facts)
    moments = {name: np.float32(rng.uniform(0.3, 0.6, shape[-1])) for name in ("mean", "deviation")}
    values = RunValues.of(0, 1, 1, 1.0, *moments.values(), leaves)

    def drawn(path, leaf):
        if leaf.ndim > 1:
            return np.float32(rng.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape))
        return np.float32(rng.uniform(-0.2, 0.2, leaf.shape) + (path[-1].key in ("scale", "var")))

    shapes = jax.eval_shape(lambda: init_model(blueprint, blueprint.hooks(values)))
    about = {
        "seed": 0,
        "classes": "ab",
        "scale": 1.0,
        "standardize": standardize,
        "precision": "float32",
        "model": to_form(blueprint.model, complete=True),
        "methods": to_form(methods, complete=True),
        "preprocessing": {"shape": shape, "dtype": "float32"},
    }
    return rx.Classifier(jax.tree.map_with_path(drawn, shapes._asdict()) | moments, about, "", {})


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_built_in_model_with_every_normalization(tmp_path, model):
    x, wanted = np.random.default_rng(0).random((5, 14, 13, 3), np.float32), {}
    layers = [rx.BatchNorm(), rx.GhostBatchNorm(), rx.LayerNorm(), rx.GroupNorm()]
    layers += [rx.NoNormalization()] * bool(default_of(model))
    for number, methods in enumerate([(), *((layer,) for layer in layers)]):
        standardize = ("dataset", "example", "none")[number % 3]
        classifier = with_random_weights(model, methods, x, standardize)
        (tmp_path / f"{number}.onnx").write_bytes(onnx_export.export(classifier, x))
        wanted[f"{number}.onnx"] = found = jax.jit(classifier.apply)(x)
        assert np.ptp(found, axis=0).max() > 1e-3  # or any export would pass
    assert_agree(tmp_path, x, wanted)
