import shutil
import unicodedata

import numpy as np
import pytest

from regulax.data import Data, load, split
from regulax.errors import InputError


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("Training", "VALID", "Testing"),
        ("TRAIN", "validation", "Test"),
        ("seg_train", "val_set", "TestSet"),
    ],
)
def test_split_folders(folder, names):
    for each, name in enumerate(names, start=2):
        root = folder(f"{name}/a", f"{name}/b", each=each)
    assert load(Data(root)).counts == {
        "train": {"a": 2, "b": 2},
        "validation": {"a": 3, "b": 3},
        "test": {"a": 4, "b": 4},
    }


@pytest.mark.parametrize("names", [("bus", "train"), ("invalid", "valid"), ("control", "test")])
def test_a_class_may_have_the_name_of_a_split(folder, names):
    assert load(Data(folder(*names))).classes == names


def test_a_class_missing_from_test_moves_no_index(folder):
    data = Data(folder("train/a", "train/b", "train/c", "test/a", "test/c"))
    assert set(split(load(data), data, 0).test.labels) == {0, 2}


def test_numbered_classes_keep_their_names_and_images(tmp_path, save):
    for name in (1, 2, 10):
        save(tmp_path / str(name) / "x.png", np.full((2, 2), name, np.uint8))
    dataset = load(Data(tmp_path))
    assert dataset.classes == ("1", "2", "10")
    assert [int(dataset.classes[i]) for i in dataset.labels] == dataset.inputs[:, 0, 0, 0].tolist()


def test_junk_changes_nothing_and_is_listed(folder):
    root = folder("a", "b")
    clean = load(Data(root))
    for name in (".DS_Store", "a/._0.png", "a/Thumbs.db", "README.md", "b/notes.txt"):
        (root / name).write_bytes(b"junk")
    folder(".ipynb_checkpoints", "a/.ipynb_checkpoints", "__MACOSX/a")
    (root / "empty").mkdir()
    shutil.copy(root / "a/0.png", root / "preview.png")
    littered = load(Data(root))
    assert (littered.fingerprint, littered.counts) == (clean.fingerprint, clean.counts)
    assert len(littered.findings.skipped) == 10
    assert "1 path was skipped (in no class folder): preview.png." in littered.notes


def test_nesting_links_and_any_script(folder, tmp_path):
    root = folder("猫 ねこ/day 1/[left]", "猫 ねこ/day 2")
    (root / "linked").symlink_to(folder("elsewhere", root=tmp_path) / "elsewhere")
    (root / "猫 ねこ/loop").symlink_to(root)
    assert load(Data(root)).counts == {"train": {"linked": 5, "猫 ねこ": 10}}


def test_accents_match_however_they_are_composed(folder):
    root = folder("train/café", "train/tea", unicodedata.normalize("NFD", "test/café"))
    assert load(Data(root)).counts["test"] == {"café": 5, "tea": 0}


def test_unlabelled_test_images_are_skipped(folder):
    dataset = load(Data(folder("train/a", "train/b", "test")))
    assert list(dataset.counts) == ["train"]
    assert "5 paths were skipped (in no class folder)" in dataset.notes[0]


def test_chosen_classes_are_the_only_ones_read(folder):
    root = folder("a", "b", "c")
    (root / "b/broken.png").touch()
    assert load(Data(root, classes=["c", "a"])).counts == {"train": {"a": 5, "c": 5}}
    with pytest.raises(InputError, match=r"no class d\. It has a, b, c"):
        load(Data(root, classes=["a", "d"]))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/a", "train/b", "test/zebra"], "test split has 1 class that training lacks: zebra"),
        (["train/a", "train/b", "val/A"], "validation split has 1 class that training lacks: A"),
        (["only"], "single class, only"),
        (
            ["train/a", "train/b", "test/a", "eval/a", "eval/b"],
            "eval in .* holds folders of the classes",
        ),
        (["a", "b", "more/a", "more/b"], "more in .* holds folders of the classes"),
        (["."], "needs a folder for each class"),
        (["train", "test"], "train needs a folder for each class"),
        (["a", "b", "test/a", "test/b"], "no train folder"),
        (["train/a", "train/b", "val/a", "valid/a"], "several validation folders: val, valid"),
        (["train/x", "train/y", "bus/x"], "a split or a class"),
    ],
)
def test_a_layout_that_cannot_be_trained_on(folder, names, message):
    with pytest.raises(InputError, match=message):
        load(Data(folder(*names)))


def test_a_broken_link_is_no_silently_missing_class(folder, tmp_path):
    root = folder("a", "b")
    (root / "c").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="c is a link to nothing"):
        load(Data(root))


def test_names_under_the_data_root(folder, tmp_path, monkeypatch):
    folder("a", "b", root=tmp_path / "pets")
    monkeypatch.setenv("REGULAX_DATA", str(tmp_path))
    assert load(Data("pets")).classes == ("a", "b")
    with pytest.raises(InputError, match=r"no data 'pest'.*Did you mean pets"):
        load(Data("pest"))


def test_groups_from_paths(folder):
    root = folder(*(f"{name}/patient{number}" for name in "ab" for number in range(5)), each=3)
    dataset = load(Data(root, groups=r"patient(\d+)"))
    assert np.unique(dataset.groups, return_counts=True)[1].tolist() == [6] * 5
    with pytest.raises(InputError, match=r"does not match 24 paths: a/patient1/0\.png"):
        load(Data(root, groups="patient0"))
    with pytest.raises(InputError, match="not a regular expression"):
        load(Data(root, groups="("))
