import json
import runpy
import shutil

import huggingface_hub
import jax
import made_up
import numpy as np
import pytest
import tiny

import regulax as rx
from regulax.execution import stems
from regulax.models import published
from regulax.study.automatic import ablation

pytestmark = pytest.mark.usefixtures("no_figures")
X, Y = made_up.photos()
X_TEST, Y_TEST = made_up.photos(20, seed=1)
DATA = rx.Data.from_arrays(X, Y, x_test=X_TEST, y_test=Y_TEST, copies="keep")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return made_up.weights(tmp_path_factory.mktemp("weights"))


def study(model, arms=None, **fields):
    return tiny.study(arms, **{"data": DATA, "model": model, "seeds": 1} | fields)


class Live(rx.Regularizer):
    def on_batch(self, batch):
        return batch


@pytest.mark.parametrize(("kind", "train"), [("dinov2", "head"), ("dinov2", 1), ("resnet", 1)])
def test_a_cached_stem_trains_and_predicts_as_a_live_one(kind, train, tmp_path):
    model = rx.models.Pretrained(made_up.weights(tmp_path / kind, kind), train)
    how = tiny.training(optimizer=rx.SGD(0.02))
    results = tiny.run(
        study(model, rx.add_one(live=Live()), training=how), tmp_path / "out", keep="best"
    )
    cached, live = results.runs.test_loss
    assert cached == pytest.approx(live, rel=1e-4) and abs(cached - np.log(2)) > 1e-4
    classifier = rx.load(tmp_path / "out", "baseline")
    assert -np.log(classifier.probabilities(X_TEST)[range(20), Y_TEST]).mean() == pytest.approx(
        cached, 1e-4
    )
    trained = {"logits"} | ({"block2"} if train == 1 else set())
    assert set(classifier.weights.params) - {"last_norm"} == trained, "no copy of the frozen part"


@pytest.mark.parametrize("statistics", ["frozen", "updated"])
def test_training_starts_at_the_published_weights_and_statistics(statistics, tmp_path):
    model = rx.models.Pretrained(made_up.weights(tmp_path, "resnet"), "all", statistics)
    steps = rx.Steps(model, [], X / 255, Y, rx.Training(batch_size=8))
    start, given = steps.init(), model.pinned().variables_of("trained")
    tiny.assert_close({n: w for n, w in start.params.items() if n != "logits"}, given["params"], 0)
    tiny.assert_close(start.batch_stats, given["batch_stats"], 0)
    after = steps.step(start, range(8))[0].batch_stats
    same = jax.tree.all(jax.tree.map(np.array_equal, after, given["batch_stats"]))
    assert same == (statistics == "frozen")


def test_each_view_is_computed_once_and_is_the_image_that_it_says(folder, tmp_path, monkeypatch):
    compute, views = stems._compute, []
    monkeypatch.setattr(stems, "_compute", lambda *a: views.append(a[3:5]) or compute(*a))
    x, y = made_up.photos(seed=2)
    data = rx.Data.from_arrays(x, y, x_test=X_TEST, y_test=Y_TEST, copies="keep")
    always = rx.Flip(probability=1.0)
    arms = rx.add_one(cached=always, live=(always, Live()), both=(rx.Flip(), rx.CropBank()))
    for out in "ab":
        runs = tiny.run(study(rx.models.Pretrained(folder), arms, data=data), tmp_path / out).runs
    plain, cached, live, _ = runs.test_loss
    assert cached == pytest.approx(live, rel=1e-5) and abs(cached - plain) > 1e-3
    assert len(set(views)) == len(views) == 6
    assert {count for view, count in views if view} == {48}, "test images have one view"


def test_the_bank_draws_its_crops_with_their_chances():
    image = np.arange(100.0, dtype="f4").reshape(1, 10, 10, 1)
    batch = rx.Batch(np.tile(image, (3000, 1, 1, 1)), None)
    corners = rx.CropBank(0.5).on_batch(batch, jax.random.key(0)).inputs[:, -1, -1, 0]
    values, counts = np.unique(np.round(corners, 1), return_counts=True)
    assert values == pytest.approx([78.1, 99]) and counts[0] / 3000 == pytest.approx(0.25, abs=0.03)
    assert [*rx.CropBank(0.5).views().values()] == [0.5, 0.25, 0.25]


def test_other_weights_are_another_run_and_the_same_ones_elsewhere_are_not(folder, tmp_path):
    def run(source):
        return tiny.run(
            study(rx.models.Pretrained(source)), tmp_path / "out", keep="best"
        ).runs.record[0]

    copy = shutil.copytree(folder, tmp_path / "copy")
    first = run(copy)
    assert run(folder) == first != run(made_up.weights(tmp_path / "other", seed=1))
    run(copy)
    made_up.weights(copy, seed=2)
    with pytest.raises(rx.InputError, match="no longer those"):
        rx.load(tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "swin"}, "is a 'swin'"),
        ({"use_swiglu_ffn": True}, "use_swiglu_ffn"),
        ({"more": {"embeddings.register_tokens": (1, 4, 8)}}, "variant that is not built"),
    ],
)
def test_an_unknown_architecture_is_named(options, message, tmp_path):
    with pytest.raises(rx.InputError, match=message):
        rx.models.Pretrained(made_up.weights(tmp_path, **options)).pinned()


def test_bad_sources_and_choices_are_refused(folder, tmp_path):
    cut = shutil.copytree(folder, tmp_path / "cut")
    (cut / "model.safetensors").write_bytes(b"cut")
    for model, message in (
        (rx.models.Pretrained(cut), "cannot be read"),
        (rx.models.Pretrained(tmp_path / "missing"), "no folder"),
        (rx.models.Pretrained("modles/mine"), "no folder"),
        (rx.models.Pretrained(folder, 3), "from 1 to 2"),
        (rx.models.Pretrained(folder, True), "from 1 to 2"),
    ):
        with pytest.raises(rx.InputError, match=message):
            model.pinned()
    with pytest.raises(rx.InputError, match="grey or RGB"):
        tiny.run(tiny.study(model=rx.models.Pretrained(folder)), tmp_path / "out")


def test_without_a_connection_the_message_gives_the_ways_out(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(rx.InputError, match=r"could not be fetched.*--model cnn"):
        rx.models.Pretrained("hf:nobody/nothing").pinned()


@pytest.mark.parametrize(
    ("side", "options", "model"),
    [
        (64, {}, "Pretrained"),
        (
            64,
            {"methods": ["dropout", "flip", "weight_decay", "mc_dropout", "early_stopping"]},
            "Pretrained",
        ),
        (64, {"methods": ["dropout", "mc_dropout", "concrete_dropout"]}, "Pretrained"),
        (64, {"methods": ["kl_sparsity"]}, "CNN"),
        (28, {"train": 1}, "Pretrained"),
        (28, {}, "CNN"),
        (64, {"model": "cnn"}, "CNN"),
        (64, {"image_size": 32}, "CNN"),
        (64, {"methods": ["dropout", "batch_norm"]}, "CNN"),
        (64, {"methods": ["affine"]}, "CNN"),
    ],
)
def test_ablate_starts_photos_from_published_weights(side, options, model, folder, monkeypatch):
    monkeypatch.setattr(published, "pinned", lambda source: str(folder))
    size = options.get("image_size")
    data = rx.Data.from_arrays(*made_up.photos(side=side), copies="keep", image_size=size)
    found = ablation(data, **{name: own for name, own in options.items() if name != "image_size"})
    assert type(found.model).__name__ == model
    assert ("lora" in found.arms) == ("train" in options)
    assert model == "CNN" or found.data.image_size == 12 * made_up.PATCH


def test_a_head_is_offered_a_method_for_wrong_labels(folder):
    assert "early_learning" in ablation(DATA, model=str(folder)).arms


def test_what_cannot_act_on_a_head_is_refused(folder, tmp_path):
    with pytest.raises(rx.InputError, match="Pass --train"):
        ablation(DATA, model=str(folder), methods=["dropout", "l2_sp"])
    arms = rx.add_one(sparse=rx.KLSparsity())
    with pytest.raises(rx.InputError, match="no trained weights come before"):
        tiny.run(study(rx.models.Pretrained(folder), arms), tmp_path / "head")
    runs = tiny.run(study(rx.models.Pretrained(folder, 1), arms), tmp_path / "block").runs
    assert runs.test_loss.nunique() == 2


@pytest.mark.parametrize("design", ["leave-one-out", "factorial"])
def test_lora_is_no_default_where_it_would_share_an_arm(design, folder):
    arms = ablation(DATA, model=str(folder), train=1, design=design).arms.values()
    assert not any(isinstance(own, rx.LoRA) for arm in arms for own in arm.regularizers)


@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_a_folder_with_a_built_in_name_is_ambiguous(name, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, name)
    with pytest.raises(rx.InputError, match=f"Write ./{name}"):
        ablation(DATA, model=name)
    assert ablation(DATA, model=f"./{name}").model.pinned().source == str(tmp_path / name)


@pytest.mark.parametrize(
    ("processor", "mean"), [({"do_normalize": False}, 0), ({"image_mean": 0.25}, 0.25)]
)
def test_pixels_are_standardized_as_the_processor_says(processor, mean, folder, tmp_path):
    file = shutil.copytree(folder, tmp_path / "copy") / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | processor))
    assert rx.models.Pretrained(file.parent).pinned().architecture["mean"] == (mean,) * 3


def test_the_recipe_runs_elsewhere_and_other_weights_are_not_finalized(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up.weights(tmp_path / "mine")
    arms = rx.add_one(l2=rx.L2(), smooth=rx.LabelSmoothing())
    whole = study(rx.models.Pretrained("mine"), arms, recipe=True, trials=1)
    tiny.run(whole, tmp_path / "out")
    recipe = runpy.run_path("out/recipe.py", {"your_data": lambda: DATA})["study"]
    assert recipe.model.source == str(tmp_path / "mine")

    options = {"study": whole, "workers": 0, "progress": False}
    assert rx.finalize("out", "model", **options).probabilities(X_TEST).shape == (20, 2)
    made_up.weights(tmp_path / "mine", seed=1)
    with pytest.raises(rx.InputError, match="The pretrained model has changed"):
        rx.finalize("out", "model", **options)
