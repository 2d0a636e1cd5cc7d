import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tiny
from PIL import Image

from regulax.cli.main import main
from regulax.store.folder import Folder


@pytest.fixture
def call(monkeypatch, capsys, tmp_path, no_figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["regulax", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ablate digits --methods dropuot", "Did you mean 'dropout'?"),
        ("ablate no/such/folder", "no/such/folder"),
        ("ablate digits --label-noise 1.5", "label_noise"),
        ("ablate digits --seeds 5000", "limit is 20,000"),
        ("ablate digits --epochs 0", "at least 1"),
        ("ablate digits --model resnet", "Did you mean"),
        ("ablate digits --design all", "no design 'all'"),
        ("ablate digits --arms nothing", "no arm 'nothing'"),
        ("ablate digits --shard 2/2", "from 0 to N - 1"),
        ("ablate moons --methods flip --workers 0", "needs images"),
        ("run missing.py", "no study file"),
        ("run study.py", "study.py, line 4: Dropout(rate=1.5) is out of range"),
        ("report .", "holds no study"),
        ("rerun .", "holds no study"),
        ("export . copy", "holds no study"),
        ("status .", "holds no study"),
        ("methods l3", "no method 'l3'"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(arguments, message, call, tmp_path):
    tiny.study_file(tmp_path, "rx.add_one(dropout=rx.Dropout(1.5))")
    status, out, error = call(*arguments.split())
    assert (status, out, error.count("\n")) == (2, "", 1) and message in error
    assert not (tmp_path / "runs").exists()


def test_an_exported_table_is_rerun_with_its_values(call, tmp_path):
    tiny.study_file(tmp_path, "rx.add_one(l2=rx.L2.tuned(), l1=rx.L1())")
    first = "run study.py --arms l2, --epochs 2 --trials 2 --shard 0/1 --workers 0 --keep none"
    assert call(*first.split())[0] == call("export", "runs/study", "results/my table")[0] == 0
    assert "6 done, 0 running, 0 failed, 0 left" in call("status", "results/my table")[1]
    status, out, _ = call("rerun", "results/my table", "--workers", 0, "--keep", "none")
    assert status == 0 and out.count("identical") == 2 and "No difference." in out
    assert len(tiny.stamps(tmp_path / "runs/my table-rerun")) == 4

    status, out, _ = call("report", "runs/study", "--against", "results/my table")
    assert status == 0 and out.count("identical") == 2
    status, _, error = call("rerun", "results/my table", "--out", "results/my table")
    assert status == 2 and "would replace the table" in error


def test_from_a_folder_to_a_table_and_predictions(call, tmp_path):
    rng = np.random.default_rng(0)
    for split, level, number in np.ndindex(2, 2, 12):
        path = tmp_path / "my photos" / ("train", "test")[split] / ("=dark", "light")[level]
        path.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 200, (10 + number, 12, 3)) + 15 * level
        Image.fromarray(np.uint8(pixels)).save(path / f"{number}.png")
    options = "--model mlp --methods l2,flip --trials 2 --seeds 2 --epochs 2 --workers 0"
    status, out, error = call("ablate", "my photos", *options.split())
    assert status == 0 and "Verdict" in out and "runs: about" in error
    folder = tmp_path / "runs" / "my_photos"
    table, runs = pd.read_csv(folder / "table.csv"), pd.read_csv(folder / "runs.csv")
    # Which recipe wins depends on rounding. It has a row unless its runs are those of an arm.
    *arms, recipe = Folder(folder).read_manifest().settings[0].arms
    assert recipe.is_recipe and recipe.trials and recipe.runs.keys() == {0, 1}
    twins = [arm.name for arm in arms if arm.runs == recipe.runs]
    assert list(table.arm) == ["baseline", "l2", "flip", *["recipe"] * (not twins)]
    assert re.findall(r"best combination found is (\w+) itself", " ".join(out.split())) == twins[:1]
    assert list(table.test_accuracy) == pytest.approx(
        list(runs.groupby("arm", sort=False).test_accuracy.mean())
    )

    status, out, error = call("predict", folder, "my photos/test", "--arm", "flip")
    found = pd.read_csv(io.StringIO(out))
    right = (found["class"] == "light") == found.path.str.contains("light")
    assert set(found["class"]) <= {"'=dark", "light"}
    assert (
        right.mean()
        == runs.test_accuracy[(runs.arm == "flip") & (runs.seed == int(error.split()[-1]))].item()
    )

    assert call("report", folder, "--reference", "l2")[0] == 0
    assert set(pd.read_csv(folder / "table.csv").reference) == {"l2"}
    assert "0 running, 0 failed, 0 left" in call("status", folder)[1]


def test_a_dry_run_writes_nothing_and_a_failed_run_gives_status_1(call, tmp_path):
    tiny.study_file(tmp_path, "rx.add_one(wild=rx.L2(1e38))")
    status, out, _ = call("run", "study.py", "--dry-run", "--workers", 0)
    assert status == 0 and "4 runs" in out and not (tmp_path / "runs").exists()
    status, out, _ = call("run", "study.py", "--workers", 0, "--keep", "none")
    assert status == 1 and "diverged" in out


def test_a_dry_run_names_the_line_that_will_fail(call, tmp_path):
    method = "class M(rx.L2):\n    def penalty(self, params): return 1.0 if self.strength else 0.0"
    tiny.study_file(tmp_path, "rx.add_one(m=M())", method)
    status, out, _ = call("run", "study.py", "--dry-run", "--workers", 0)
    assert status == 1 and "Arm 'm' will fail" in out and "instead of if. (study.py, line 3)" in out


def test_methods_lists_the_catalogue(call):
    names = {line.split()[0] for line in call("methods")[1].splitlines()}
    assert {"dropout", "batch_norm", "kl_sparsity", "cutmix", "dropblock", "mc_dropout"} <= names


@pytest.mark.parametrize(
    ("module", "heavy"), [("cli.main", "numpy"), ("report", "jax"), ("data", "jax")]
)
def test_light_parts_import_nothing_heavy(module, heavy):
    code = f"import sys, regulax.{module}; sys.exit({heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_overrides_and_added_test_sets_are_kept_for_later_commands(call, tmp_path):
    tiny.study_file(tmp_path)
    quick = "--workers", 0
    assert call("run", "study.py", "--set", "training.epochs=2", "--out", "a", *quick)[0] == 0
    assert call("rerun", "a", "--set", "model.hidden=(4,)", "--out", "b", *quick)[0] == 0
    [setting] = Folder("b").read_manifest().settings
    assert "2 epochs" in setting.training_in_words and "4" in str(setting.model["fields"])
    assert call("score", "b", "--on", "all=digits", *quick)[0] == 0
    status, out, _ = call("score", "b", "--corruptions", *quick)
    assert status == 0 and "On all" in out and "not that benchmark" in " ".join(out.split())
    kept = sorted(tmp_path.glob("b/weights/*")), (tmp_path / "b/scores.csv").read_text()
    assert call("rerun", "a", "--set", "model.hidden=(4,)", "--out", "b", *quick)[0] == 0
    assert kept == (sorted(tmp_path.glob("b/weights/*")), (tmp_path / "b/scores.csv").read_text())
    assert call("report", "b", "--columns", "all,corrupted", "--name", "dropout=Ours")[0] == 0
    assert "Method & all & Corrupted" in (tmp_path / "b/paper.tex").read_text()
