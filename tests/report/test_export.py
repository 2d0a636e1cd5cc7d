import pytest
import tiny

from regulax import report
from regulax.errors import InputError
from regulax.store.folder import Folder
from regulax.store.manifest import Plane


def test_an_export_has_the_same_tables_and_short_histories(new_study, tmp_path, no_figures):
    whole = new_study(epochs=500).arm("a").arm("b", 0.9, status={1: "diverged"}).read()
    report.write(whole)
    compact = report.export(whole, tmp_path)
    for name in ("table.csv", "runs.csv", "table.md"):
        assert (tmp_path / name).read_bytes() == (whole.path / name).read_bytes()
    short, long = compact.record("a", 1).history, whole.record("a", 1).history
    assert short["epoch"] == [*range(1, 500, 25), 499, 500]
    expected = [long["validation_loss"][int(epoch) - 1] for epoch in short["epoch"]]
    tiny.assert_close(short["validation_loss"], expected, 1e-3)


def test_an_export_keeps_the_matrices_and_boundaries_that_are_drawn(new_study, tmp_path):
    record = {"measures": {"decision_boundary": [[[1.0, 0.0]] * 3, [[0.0, 1.0]] * 3]}}
    study = new_study(counts=(5, 5)).arm("a", record=record).arm("b").arm("c")
    plane = Plane(extent=(0, 2, 0, 1), points=[(1, 0), (1, 1)], labels=[0, 1])
    report.write(whole := study.setting(plane=plane, recommended="c").read())
    compact = report.export(whole, tmp_path)
    for name in ("figures/confusion.png", "figures/boundaries.png"):
        assert (tmp_path / name).read_bytes() == (whole.path / name).read_bytes()
    assert whole.record("b", 0).test.confusion and not compact.record("b", 0).test.confusion
    assert not compact.record("a", 1).measures


def test_a_measure_per_epoch_keeps_its_rows(new_study, tmp_path, no_figures):
    whole = new_study(epochs=200).arm("a", record={"measures": {"m": [0.5] * 200}}).read()
    assert len(report.export(whole, tmp_path).record("a", 0).history["epoch"]) == 200


def test_test_scores_stay_behind_when_the_table_has_none(study, tmp_path, no_figures):
    report.export(study.arm("a").read(tested=False), tmp_path)
    assert [record.test for record in Folder(tmp_path).records()] == [None] * 5


def test_an_export_replaces_no_study_and_copies_no_unfinished_one(new_study, tmp_path):
    whole = new_study().arm("a").read()
    with pytest.raises(InputError, match="holds a study already"):
        report.export(whole, whole.path)
    with pytest.raises(InputError, match="unfinished"):
        report.export(new_study().arm("a", status={0: "missing"}).read(), tmp_path)
