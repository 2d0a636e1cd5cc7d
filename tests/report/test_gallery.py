"""predictions.csv and the report's photos, from studies that are really trained."""

import base64
import html
import io
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tiny
from PIL import Image

import regulax as rx
from regulax import report
from regulax.analysis.suspects import HeldOut
from regulax.data import load, split
from regulax.data.thumbnails import thumbnail
from regulax.report import figures
from regulax.store.examples import StudyExamples, basis
from regulax.store.folder import Folder

pytestmark = pytest.mark.usefixtures("no_figures")

COLUMNS = ["setting", "arm", "example", "label", "predicted", "probability"]
CLASSES = ["=1+1", "<i>cat", "dog"]
TRUTH = np.arange(120) % 3
PIXELS = np.random.default_rng(0).integers(0, 120, (120, 6, 6, 3), np.uint8)
PIXELS[np.arange(120), ..., TRUTH] += 100  # a colour for each class
PLANTED = [7, 30, 62, 101]
LABELS = np.where(np.isin(np.arange(120), PLANTED), (TRUTH + 1) % 3, TRUTH)
STEMS = {7: '"><script>a,b', 30: "very-long-" * 12, 62: "two\nlines \udcff"}
PATHS = [f"{CLASSES[LABELS[row]]}/{STEMS.get(row, f'photo {row}x')}.png" for row in range(120)]
# The reference learns nothing, so the other arm is recommended.
ARMS = {"idle": rx.Arm(training=tiny.training(optimizer=rx.Adam(1e-6))), "learns": ()}


def photos(root):
    for path, pixels in zip(PATHS, PIXELS, strict=True):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / path)
    return root


def run(out, source=None, *, seeds=3, options=None, **data):
    data = rx.Data(source, **data) if source else rx.Data.from_arrays(PIXELS, LABELS, **data)
    return tiny.run(tiny.study(ARMS, data=data, seeds=seeds), out, **options or {})


def gallery(results):
    return Folder(results.path).examples().settings[0].gallery


def rows(shown):
    return [int(photo.place[2:-1]) for photo in shown]


def page(results):
    return (results.path / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    """A study of a folder that is gone."""
    root = photos(tmp_path_factory.mktemp("photos"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "draw", lambda *_: [])
        results = run(tmp_path_factory.mktemp("study"), root, folds=3)
    shutil.rmtree(root)
    return results


def test_every_example_is_predicted_once_by_each_arm(folded):
    assert list(folded.predictions) == COLUMNS
    spelled = sorted(path.replace("\udcff", "\\udcff") for path in PATHS)
    for arm, own in folded.predictions.groupby("arm"):
        assert own.example.tolist() == spelled
        assert own.label.tolist() == [path.partition("/")[0] for path in spelled]
        accuracy = folded.table.set_index("arm").test_accuracy[arm]
        assert (own.label == own.predicted).mean() == pytest.approx(accuracy, abs=0.002)
    assert set(folded.predictions.arm) == set(ARMS)


def test_planted_labels_come_first_with_their_own_pixels(folded):
    found, first = gallery(folded), gallery(folded).suspects[:4]
    wanted = {PATHS[row].replace("\udcff", "\\udcff"): row for row in PLANTED}
    assert {photo.place for photo in first} == wanted.keys()
    for photo in first:
        row, content = wanted[photo.place], base64.b64decode(photo.thumbnail.text)
        assert (photo.label, photo.predicted) == (CLASSES[LABELS[row]], CLASSES[TRUTH[row]])
        np.testing.assert_array_equal(Image.open(io.BytesIO(content)), PIXELS[row])
    assert not found.mistakes and "The photos above show every one." in page(folded)
    assert "All 120 labels were checked" in page(folded)


def test_names_stay_text(folded):
    assert "<script" not in page(folded) and "<i>" not in page(folded)
    assert "&#34;&gt;&lt;script&gt;a,b.png" in page(folded)
    table = pd.read_csv(folded.path / "predictions.csv")
    assert len(table) == 240 and set(table.label) == {"'=1+1", "<i>cat", "dog"}
    assert not table.example.str.contains("^=|\n").any()


def test_the_report_is_rebuilt_without_jax_or_the_data(folded, tmp_path):
    copy = shutil.copytree(folded.path, tmp_path / "copy")
    for name in ("report.html", "predictions.csv"):
        (copy / name).unlink()
    code = (
        "import sys; from regulax import report; from regulax.report import figures;"
        "figures.draw = lambda *_: []; report.write(report.read(sys.argv[1]));"
        "assert 'jax' not in sys.modules"
    )
    cache = {"REGULAX_CACHE": str(tmp_path / "empty")}
    subprocess.run([sys.executable, "-c", code, copy], check=True, env=os.environ | cache)
    for name in ("report.html", "predictions.csv"):
        assert (copy / name).read_bytes() == (folded.path / name).read_bytes()


def test_a_fold_shows_its_own_recommendation_and_no_row_twice(folded, tmp_path):
    folder = Folder(shutil.copytree(folded.path, tmp_path / "copy"))
    assert report.read(folder.path, "learns").predictions.arm.tolist() == ["learns"] * 120
    (setting,), (stored,) = folded.manifest.settings, folder.examples().settings
    setting = setting.but(recommended_by_seed=setting.recommended_by_seed | {1: "idle"})
    folder.write_manifest(folded.manifest.but(settings=[setting]))
    folder.write_examples(StudyExamples(settings=[stored.but(basis=basis(setting))]))
    results = report.read(folder.path)
    fold = results.record("learns", 1).test.count
    assert results.predictions.arm.value_counts().to_dict() == {"idle": 120, "learns": 120 - fold}


def test_an_export_has_no_names_and_no_photos(folded, tmp_path):
    copy = report.export(folded, tmp_path)
    assert copy.predictions.empty and list(copy.predictions) == COLUMNS
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert not re.search(rb"\w\.png|base64", path.read_bytes()), path


@pytest.mark.parametrize("fault", ["damaged", "of another table", "unfinished"])
def test_nothing_stale_is_shown(folded, tmp_path, fault):
    folder = Folder(shutil.copytree(folded.path, tmp_path / "copy"))
    (setting,), stored = folded.manifest.settings, folder.path / "examples.json"
    if fault == "damaged":
        stored.write_bytes(stored.read_bytes().replace(b"photo 1x", b"photo 2x"))
    elif fault == "unfinished":
        folder.record_file(setting.arms[1].runs[0]).unlink()
    else:
        folder.write_manifest(folded.manifest.but(settings=[setting.but(fingerprint="other")]))
    report.write(results := report.read(folder.path))
    assert "<img" not in page(results) and not (folder.path / "predictions.csv").exists()


def test_a_renamed_file_gets_its_new_name_without_training(tmp_path):
    root, out = photos(tmp_path / "photos"), tmp_path / "out"
    run(out, root, folds=3)
    before, name = tiny.stamps(out), f"{CLASSES[LABELS[101]]}/renamed.png"
    (root / PATHS[101]).rename(root / name)
    results = run(out, root, folds=3)
    assert tiny.stamps(out) == before and name in set(results.predictions.example)
    assert "renamed.png" in page(results) and "photo 101x" not in page(results)


def test_one_split_shows_the_run_that_load_takes(tmp_path):
    results = run(tmp_path, options={"keep": "best"})
    for arm, own in results.predictions.groupby("arm"):
        model, x = rx.load(tmp_path, arm), PIXELS[own.example]
        assert own.label.tolist() == [*map(str, LABELS[own.example])] and len(own) == 24
        assert own.predicted.tolist() == model.predict(x).tolist()
        tiny.assert_close(own.probability.to_numpy(), model.probabilities(x).max(1), 1e-3)


@pytest.mark.parametrize("test", [True, False])
def test_only_held_out_examples_are_checked(tmp_path, test):
    run(tmp_path)
    results, data = run(tmp_path, options={"test": test}), rx.Data.from_arrays(PIXELS, LABELS)
    splits = [split(dataset := load(data), data, seed) for seed in range(3)]
    parts = [own.validation for own in splits] + [splits[0].test] * test
    held = {int(place[2:-1]) for part in parts for place in dataset.places_of(part.rows)}
    found, planted = gallery(results), held & {*PLANTED}
    assert found.checked == len(held) and f"{len(held)} of the 120 labels" in page(results)
    assert planted and set(rows(found.suspects)[: len(planted)]) == planted
    assert held >= set(rows(found.suspects + found.mistakes))
    assert (tmp_path / "predictions.csv").exists() == test


def test_added_label_noise_is_not_taken_for_the_datas_own(tmp_path):
    results = run(tmp_path, seeds=1, label_noise=0.2, options={"test": False})
    count = results.record("learns", 0).validation.count
    assert gallery(results).checked == count - round(0.2 * count)


def test_no_photo_is_shown_twice(tmp_path):
    shuffled = np.random.default_rng(0).permutation(TRUTH)
    data = rx.Data.from_arrays(np.r_[PIXELS, PIXELS], np.r_[shuffled, shuffled], folds=3)
    results = tiny.run(tiny.study(data=data), tmp_path)
    found = gallery(results)
    assert len({row % 120 for row in rows(found.suspects + found.mistakes)}) == 24
    assert {photo.copies for photo in found.suspects} == {1}
    assert sorted(sure := [photo.probability for photo in found.mistakes], reverse=True) == sure
    assert "the model&#39;s fault" in page(results)


def test_rows_of_several_arrays_keep_the_arrays_name_and_features_have_no_gallery(tmp_path):
    own = tiny.run(tiny.study(), tmp_path / "own")
    assert own.predictions.example.tolist() == [*range(31)] and "<img" not in page(own)
    joined = tiny.run(tiny.study(data=tiny.data(folds=2)), tmp_path / "joined")
    assert {"x[0]", "x_test[0]"} < set(joined.predictions.example)


def test_an_arm_with_other_classes_has_its_own_names(tmp_path):
    two = rx.Arm(data=tiny.data(classes=[1, 2]))
    tiny.run(tiny.study({"all": (), "two": two}), tmp_path)
    own = report.read(tmp_path, "two").predictions.query("arm == 'two'")
    assert own.example.tolist() == [row for row in range(31) if row % 3]
    assert own.label.tolist() == [str(row % 3) for row in own.example]


@pytest.mark.parametrize("name", ["predictions.csv", "examples.json"])
def test_a_users_file_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(rx.InputError, match="regulax did not write"):
        tiny.run(tiny.study(), tmp_path)
    (tmp_path / ".regulax").mkdir()
    tiny.run(tiny.study(), tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.yours-*")] == ["mine"]


def test_probabilities_are_averaged_over_runs_and_most_must_disagree():
    chances = np.array([0.001, 0.4, 0.1, 0.1, 0.0001, 0.9, 0.9])
    predicted, wrong = np.array([1, 2, 1, 1, 1, 0, 0]), chances < 0.5
    held = HeldOut(np.array([5, 5, 6, 6, 7, 7, 7]), predicted, 1 - chances, -np.log(chances), wrong)
    assert [(own.row, own.predicted) for own in held.suspects()] == [(6, 1), (5, 1)]
    assert [own.row for own in held.mistakes()] == [7, 5, 6, 6, 5]


def test_a_thumbnail_is_taken_from_the_file_while_there_is_one(tmp_path):
    for row in range(6):
        (tmp_path / CLASSES[row % 2]).mkdir(exist_ok=True)
        image = Image.fromarray(PIXELS[row]).resize((400, 200))
        image.save(tmp_path / CLASSES[row % 2] / f"{row}.jpg", comment="private")
    dataset = load(rx.Data(tmp_path, image_size=16))
    assert thumbnail(dataset, 0).size == (192, 96) and not thumbnail(dataset, 0).info
    (tmp_path / dataset.places_of([0])[0]).unlink()
    np.testing.assert_array_equal(thumbnail(dataset, 0), dataset.inputs[0])


@pytest.mark.parametrize(("channels", "kind"), [(1, "u2"), (2, "f4"), (5, "u1")])
def test_any_depth_and_bands_give_a_thumbnail(channels, kind):
    x = np.random.default_rng(0).random((9, 20, 20, channels))
    x = x if kind == "f4" else x * np.iinfo(kind).max
    image = thumbnail(load(rx.Data.from_arrays(x.astype(kind), TRUTH[:9])), 0)
    assert image.size == (20, 20) and 115 < np.mean(image) < 140


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_photos_load_and_fit_a_phone(folded, tmp_path):
    check = """const page = this.contentDocument, root = page.documentElement;
        const loaded = [...page.querySelectorAll('.photos img')].filter(i => i.naturalWidth);
        document.body.textContent = [loaded.length, root.scrollWidth <= root.clientWidth]"""
    frame = f'<iframe width="360" srcdoc="{html.escape(page(folded))}" onload="{check}"></iframe>'
    (tmp_path / "phone.html").write_text(frame, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "phone.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True).stdout
    assert re.search(r"<body>(.*)</body>", shown)[1] == f"{len(gallery(folded).suspects)},true"
