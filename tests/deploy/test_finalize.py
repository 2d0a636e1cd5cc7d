import dataclasses
import io
import json
import math
import shutil
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import tiny
from flax import linen as nn
from PIL import Image

import regulax as rx
from regulax.cli.main import app
from regulax.data import Part, Split, load
from regulax.deploy import model_folder
from regulax.execution import signals
from regulax.execution.worker import Worker

pytestmark = pytest.mark.usefixtures("no_figures")
X, LABELS = tiny.blobs(31, seed=1)


def finalize(folder, study, arm=None, out="model", **options):
    options = {"study": study, "workers": 0, "progress": False, **options}
    return rx.finalize(folder / "study", folder / out, arm, **options)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def trained(monkeypatch):
    """The runs that were trained."""
    runs, train = [], Worker.train

    def spy(self, jobs):
        runs.extend(job.run for job in jobs)
        train(self, jobs)

    monkeypatch.setattr(Worker, "train", spy)
    return runs


def test_the_tuned_arm_trains_on_every_example_and_outlives_its_study(tmp_path, trained):
    arms = rx.add_one(both=(rx.Dropout.tuned(), rx.BatchNorm()))
    study = tiny.study(arms, data=tiny.data(per_class=10, label_noise=0.3), trials=2)
    results = tiny.run(study, tmp_path / "study")
    before = contents(tmp_path / "study")
    classifier = finalize(tmp_path, study, "both")
    assert contents(tmp_path / "study") == before

    run, entry = trained[-1], results.manifest.settings[0].arms[1]
    assert np.bincount(run.train.labels).tolist() == [41, 40, 40] and not len(run.validation)
    [dropout] = (own for own in run.regularizers if isinstance(own, rx.Dropout))
    assert [getattr(dropout, key.split(".")[1]) for key in entry.ranges] == [
        own.chosen for own in entry.ranges.values()
    ]
    estimate = classifier.origin["estimate"]
    assert estimate["value"] == pytest.approx(results.table.test_accuracy[1])
    assert "no test score" in estimate["in_words"] and "label noise" in estimate["in_words"]

    shutil.rmtree(tmp_path / "study")
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert sorted(path.name for path in moved.iterdir()) == ["model.json", "model.safetensors"]
    assert "params/dense1/kernel" in safetensors.numpy.load_file(moved / "model.safetensors")
    assert json.loads((moved / "model.json").read_text())["input"]["shape"] == ["N", 4]
    np.testing.assert_array_equal(rx.load(moved).probabilities(X), classifier.probabilities(X))
    with pytest.raises(rx.InputError, match="whose arm is 'both'"):
        rx.load(moved, "baseline")


class Shrinking(rx.Regularizer):
    factor: float = 0.99

    def on_update(self, params):
        return jax.tree.map(lambda leaf: self.factor * leaf, params)


class ShrinkingAndStopping(Shrinking):
    def stopping(self, history):
        return rx.Decision(stop=len(history["validation_loss"]) == 3, keep=True)


class AtEpoch(rx.Regularizer):
    epoch: int = 0

    def stopping(self, history):
        return rx.Decision(stop=history["epoch"][-1] == self.epoch, keep=True)


@pytest.mark.parametrize(
    ("rule", "rest"), [(rx.EarlyStopping(patience=1), ()), (ShrinkingAndStopping(), (Shrinking(),))]
)
def test_a_stopped_arm_ends_at_the_median_epoch_of_the_same_schedule(
    tmp_path, monkeypatch, rule, rest
):
    training = tiny.training(optimizer=rx.Adam(0.2, schedule=rx.WarmupCosine()), epochs=20)
    study = tiny.study({"a": rule}, training=training, seeds=3)
    epoch = math.ceil(tiny.run(study, tmp_path / "study").runs.chosen_epoch.median())
    classifier = finalize(tmp_path, study)
    assert classifier.origin["epochs_trained"] == epoch < 20

    # An ordinary study that is handed every row, and is stopped there, comes to the same weights.
    labels = load(study.data).labels
    every = Part(np.arange(len(labels), dtype=np.int32), labels)
    parts = Split(every, Part(every.rows[:0], labels[:0]), every)
    monkeypatch.setattr("regulax.execution.datasets.split", lambda *_: parts)
    arms, seeds = {"a": (*rest, AtEpoch(epoch))}, [classifier.seed]
    tiny.run(dataclasses.replace(study, arms=arms, seeds=seeds), tmp_path / "plain", keep="best")
    tiny.assert_close(rx.load(tmp_path / "plain").weights, classifier.weights)


def test_folds_and_a_recipe(tmp_path):
    arms = rx.add_one(l2=rx.L2(), smooth=rx.LabelSmoothing())
    data = rx.Data.from_arrays(*tiny.blobs(), folds=2)
    study = tiny.study(arms, data=data, recipe=True, trials=1)
    setting = tiny.run(study, tmp_path / "study").manifest.settings[0]
    classifier = finalize(tmp_path, study)
    assert (classifier.arm, classifier.seed) == (setting.recommended, setting.final_seed)
    assert "each fold's own recommended arm" in classifier.origin["estimate"]["in_words"]
    assert finalize(tmp_path, study, "recipe").origin["examples"] == 90
    assert rx.load(tmp_path / "model").arm == "recipe"


def test_refusals_come_before_training_and_leave_nothing(tmp_path, trained, monkeypatch):
    study = tiny.study({"a": (), "b": rx.Arm(data=tiny.data(y_test=LABELS[::-1]))})
    tiny.run(study, tmp_path / "study")
    assert finalize(tmp_path, study, "b", out="own data").arm == "b"
    trained.clear()

    def refused(words, given=study, arm="a", **options):
        with pytest.raises(rx.InputError, match=words):
            finalize(tmp_path, given, arm, **options)

    refused("Pass its study", None)
    refused("no arm 'c'", arm="c")
    refused("The data has changed", dataclasses.replace(study, data=tiny.data(x_test=X + 1)))
    other = rx.Arm(data=rx.Data.from_arrays(*tiny.blobs(seed=3)))
    refused("The data has changed", dataclasses.replace(study, arms={"a": (), "b": other}), "b")
    refused("The training of the arm 'a' has changed", study.with_epochs(4))
    refused("no part of a model", out="study")
    for name in ("notes.txt", "model.json", "model.onnx"):
        (tmp_path / f"{name}s").mkdir()
        (tmp_path / f"{name}s" / name).write_text("{}")
        refused(f"holds {name}", out=f"{name}s")
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    refused(r"pip install '.\[onnx\]'", onnx=True)
    next(tmp_path.glob("study/records/*")).unlink()
    refused("unfinished")
    assert not trained and not (tmp_path / "model").exists()


def test_a_method_whose_code_was_edited_is_refused(tmp_path, monkeypatch):
    tiny.run(study := tiny.study({"a": Shrinking()}, seeds=1), tmp_path / "study")
    monkeypatch.setattr(
        Shrinking, "on_update", lambda self, params: jax.tree.map(jax.numpy.tanh, params)
    )
    with pytest.raises(rx.InputError, match="The code of the model, a method"):
        finalize(tmp_path, study)


def test_an_interrupted_model_goes_on_and_a_damaged_one_is_noticed(tmp_path, monkeypatch):
    tiny.run(study := tiny.study(), tmp_path / "study")
    whole = finalize(tmp_path, study, out="whole")
    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, signals.Interrupted)):
        patch.setattr("regulax.execution.worker.anywhere", lambda *_: (True, True))
        finalize(tmp_path, study)
    with pytest.raises(rx.InputError, match="not finished"):
        rx.load(tmp_path / "model")
    monkeypatch.delattr("regulax.devices.loop.start")
    tiny.assert_close(finalize(tmp_path, study).weights, whole.weights, atol=0)

    file = tmp_path / "model/model.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(rx.InputError, match="safetensors is damaged"):
        rx.load(tmp_path / "model")


class Own(nn.Module):
    classes: int = 0

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.classes, name="a/b")(x)


def test_a_users_model_needs_its_class(tmp_path):
    tiny.run(study := tiny.study(model=Own(), seeds=1), tmp_path / "study")
    wanted = finalize(tmp_path, study).probabilities(X)
    with pytest.raises(rx.InputError, match="your class Own"):
        rx.load(tmp_path / "model")
    tiny.assert_close(rx.load(tmp_path / "model", study=study).probabilities(X), wanted)


def test_any_nested_arrays_are_stored(tmp_path):
    tree = {"frozen": {"a/b": {"c": np.arange(6.0).reshape(2, 3).T}}, "count": np.float32(2)}
    model_folder.save(tmp_path, tree, {"origin": {}}, None)
    found = model_folder.load(tmp_path)[0]
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), found, tree)


def test_from_a_command_to_a_model_and_its_csv(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 12, 6, 6, 3), np.uint8)
    for label, number in np.ndindex(2, 12):
        (folder := tmp_path / "photos" / ("=sum(1)", "a,b")[label]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(pixels[label, number]).save(folder / f"{number}.png")
    np.savez("@new.npz", x_train=pixels[0, :2], y_train=[0, 0], x_test=pixels[1, :1])
    np.savez("only.npz", pixels[1, :1])

    def call(command):
        assert not app(command.split(), standalone_mode=False)
        return capsys.readouterr()

    short = "--trials 0 --seeds 2 --epochs 2 --folds 0 --workers 0 --keep none"
    call(f"ablate photos --model mlp --methods flip {short}")
    said = call("finalize runs/photos --out model --workers 0").err
    assert "all 24 examples, for 2 epochs" in said and "no test score" in said
    shutil.rmtree("runs")
    out = call("predict model @new.npz photos/a,b/0.png only.npz --probabilities").out
    table = pd.read_csv(io.StringIO(out))
    rows = [f"'@new.npz:{row}" for row in ("x_train[0]", "x_train[1]", "x_test[0]")]
    assert list(table.path) == [*rows, "photos/a,b/0.png", "only.npz:arr_0[0]"]
    each = table[["probability_=sum(1)", "probability_a,b"]].to_numpy()
    assert list(table["class"]) == [("'=sum(1)", "a,b")[n] for n in each.argmax(1)]
    tiny.assert_close(table.probability.to_numpy(), each.max(1))
    tiny.assert_close(each[2:], each[[2, 2, 2]])

    classifier = rx.load("model")
    tiny.assert_close(jax.jit(classifier.apply)(pixels[0, :2] / 255), each[:2])
    by_weights = jax.grad(lambda weights: classifier.apply(pixels[0] / 255, weights)[0, 0])
    assert jax.jit(by_weights)(classifier.weights).params["logits"]["kernel"].any()
    np.savez("two.npz", a=pixels[0], b=pixels[1])
    np.savez("flat.npz", x=np.zeros((2, 5)))
    for name, words in {"two.npz": "found a, b", "flat.npz": "flat.npz, array x"}.items():
        with pytest.raises(rx.InputError, match=words):
            classifier.classify(name)
    with pytest.raises(rx.InputError, match="floats from 0 to 1"):
        classifier.apply(pixels[0])


def test_few_images_go_in_a_small_batch_and_get_the_same_answers(tmp_path, monkeypatch):
    tiny.run(tiny.study(data=rx.Data("digits", per_class=5)), tmp_path, keep="best")
    model, images = rx.load(tmp_path), np.random.default_rng(0).random((70, 8, 8))
    expected, logits, sizes = model.probabilities(images), model._logits, []
    monkeypatch.setattr(model, "_logits", lambda *own: sizes.append(len(own[2])) or logits(*own))
    for count in (1, 5, 9):
        tiny.assert_close(model.probabilities(images[:count]), expected[:count])
    assert sizes == [1, 8, 64]
