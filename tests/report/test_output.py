"""The files in the output folder."""

import shutil

import matplotlib
import pandas as pd
import pytest

from regulax import report

TABLES = {"runs.csv", "table.csv", "classes.csv", "table.md", "table.tex", "report.html"}
BARE = {"history": {}}  # no curves, which take most of the time to draw

pytestmark = pytest.mark.filterwarnings("error")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_records_give_the_same_bytes_whatever_the_users_style(study):
    path = study.arm("baseline").arm("a").read().path
    report.write(report.read(path))
    first = contents(path)
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight", "text.usetex": True}):
        report.write(report.read(path))
    assert contents(path) == first
    assert {p.name for p in path.iterdir()} == {
        *TABLES,
        *("scores.csv", "paper.tex", "methods.tex"),
        "figures",
        "records",
        "manifest.json",
        ".written",
    }
    for name, columns in {
        "runs.csv": "setting,arm,seed,status,epochs_trained,train_accuracy,validation_accuracy,"
        "test_accuracy,test_loss,",
        "table.csv": "setting,arm,n,test_accuracy,test_accuracy_sd,difference,difference_low,"
        "difference_high,p_holm,",
    }.items():
        assert (path / name).read_text().startswith(columns)


def test_an_earlier_studys_files_go_and_the_users_stay(new_study):
    study = new_study().arm("off", levels={"a": False}, record=BARE)
    results = study.arm("on", levels={"a": True}, record=BARE).read()
    report.write(results)
    path, figures = results.path, results.path / "figures"
    stale = [path / "effects.csv", figures / "effects.png", figures / "forest.pdf"]
    assert all(file.exists() for file in stale)
    own = [
        shutil.copy(figures / f"forest.{end}", figures / f"kept.{end}") for end in ("png", "pdf")
    ]
    own.append(shutil.copy(figures / "forest.png", figures / "sweep.png"))

    later = new_study(path).arm("alone", record=BARE).read()
    report.write(later)
    assert not any(file.exists() for file in stale)
    assert all(file.exists() for file in own)
    (path / "effects.csv").write_text("mine")
    report.write(later)
    assert (path / "effects.csv").read_text() == "mine"


def test_an_edited_file_of_an_earlier_study_is_set_aside(new_study):
    study = new_study().arm("off", levels={"a": False}, record=BARE)
    results = study.arm("on", levels={"a": True}, record=BARE).read()
    effects = study.folder.path / "effects.csv"
    with study.folder.claimed():
        report.write(results)
        effects.write_text(edited := effects.read_text() + "my note")
        report.write(new_study(study.folder.path).arm("alone", record=BARE).read())
    assert not effects.exists()
    assert [path.read_text() for path in effects.parent.glob("effects*")] == [edited]


def everything(status):
    return {"status": dict.fromkeys(range(2), status)}


NAN = [float("nan"), float("inf")]


@pytest.mark.parametrize(
    ("reference", "other", "manifest", "words"),
    [
        (everything("missing"), everything("missing"), {}, "unfinished: 0 of 4 runs"),
        (everything("failed"), {}, {}, "has no result"),
        (
            {"record": {"history": {"epoch": [1, 2], "train_loss": NAN}}} | everything("diverged"),
            {"record": BARE} | everything("failed"),
            {},
            "2 of 2 runs diverged",
        ),
        ({"record": {"validation": None}},) * 2 + ({"refit": True}, "also trained on"),
        ({"record": {"validation": None}},) * 2 + ({"tested": False}, "No run has a validation"),
    ],
    ids=["not begun", "failed reference", "all lost", "refit", "nothing held out"],
)
def test_a_thin_study_is_still_reported(new_study, reference, other, manifest, words):
    study = new_study(seeds=2, epochs=1).arm("baseline", **reference).arm("a", **other)
    results = study.read(**manifest)
    report.write(results)
    assert words in (results.path / "report.html").read_text("utf-8")
    assert list(pd.read_csv(results.path / "table.csv").arm) == ["baseline", "a"]
    assert len(pd.read_csv(results.path / "runs.csv")) == len(results.runs)
    assert results.history.empty == results.runs.empty
    for text in (
        str(results),
        *((results.path / n).read_text("utf-8") for n in ("table.md", "table.tex")),
    ):
        assert "nan" not in text
