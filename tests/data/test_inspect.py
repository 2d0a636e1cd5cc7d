import json
import shutil

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from regulax.cli.inspect import inspect
from regulax.data import Data, load
from regulax.data.inspection import contact_sheet, sheet_examples
from regulax.errors import InputError


def run(*arguments):
    app = typer.Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def messy(folder):
    root = folder("train/[red]a", "train/b", "test/b")
    shutil.copy(root / "train/[red]a/0.png", root / "test/b/copy.png")
    (root / "notes.txt").touch()
    return root


def test_json(messy):
    summary = json.loads(run(messy, "--json", "--image-size", "4x5"))
    assert (summary["classes"], summary["shape"]) == (["[red]a", "b"], [4, 5, 1])
    assert summary["counts"] == {"train": {"[red]a": 5, "b": 5}, "test": {"[red]a": 0, "b": 6}}
    assert summary["split"] == {"train": 7, "validation": 2, "test": 6}
    assert summary["sizes"] == [{"height": 6, "width": 6, "count": 16}]
    assert summary["conflicts"] == [{"train/[red]a/0.png": "[red]a", "test/b/copy.png": "b"}]
    assert summary["fingerprint"] == load(Data(messy, image_size=(4, 5))).fingerprint


def test_text_shows_names_as_they_are(messy):
    text = run(messy)
    assert "\n[red]a " in text
    assert "train/[red]a/0.png ([red]a), test/b/copy.png (b)" in text
    assert "notes.txt: not a supported image type" in text


def test_data_too_small_to_split_is_still_shown(folder):
    assert "Too small to split" in run(folder("a", "b", each=1))


def test_the_sheet_puts_each_example_beside_its_forms():
    x = np.array([0.6, 0.8])[:, None, None] * np.ones((2, 4, 4))
    images, captions = sheet_examples(load(Data.from_arrays(x, ["a", "b"])))
    sheet = contact_sheet(images, captions, lambda x, seed: x / (2 + seed), variants=2)
    cells = [[sheet.getpixel((200 + 100 * i, 50 + 100 * j))[0] for i in range(3)] for j in range(2)]
    np.testing.assert_allclose(cells, 255 * np.outer([0.6, 0.8], [1, 1 / 2, 1 / 3]), atol=0.51)
    with pytest.raises(InputError, match="feature vectors"):
        sheet_examples(load(Data("moons")))


def test_the_command_writes_a_sheet(messy, tmp_path):
    run(messy, "--sheet", tmp_path / "new/sheet.png", "--augment", "affine")
    with Image.open(tmp_path / "new/sheet.png") as sheet:
        original, augmented = (np.asarray(sheet)[4:100, left : left + 96] for left in (170, 270))
    assert (original != augmented).any()


def test_it_says_when_ablate_would_take_folds_and_shows_them(folder):
    root = folder("a", "b", each=20)
    assert "`ablate` tests all, in 5 folds" in run(root)
    folded = run(root, "--folds", 4, "--validation", 0.4)
    assert "The first of 4 folds would use: 18 train, 12 validation, 10 test." in folded
    assert "`ablate`" not in folded + run(root, "--folds", 0)
