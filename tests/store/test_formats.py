"""Studies stored by releases. They are never regenerated: every later release must open them."""

import json
from pathlib import Path

import pandas as pd
import pytest
import tiny

import regulax as rx
from regulax.store import arrays
from regulax.store.folder import Folder

STORED = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_a_stored_study_opens_whole(path):
    results, stored = rx.read(path), pd.read_csv(path / "table.csv")
    assert results.finished and len(list(Folder(path).records())) == len(
        list(path.glob("records/*"))
    )
    columns = ["n", "test_accuracy", "test_accuracy_sd", "difference", "difference_low", "p_holm"]
    tiny.assert_close(results.table[columns].to_numpy(float), stored[columns].to_numpy(float), 1e-9)

    x, labels = tiny.blobs(31, seed=1)
    for arm in stored.arm:
        classifier = rx.load(path, arm)
        found = (classifier.predict(x) == labels.astype(str)).mean()
        assert found == results.record(arm, classifier.seed).test.accuracy

    flat, about = arrays.load((path / "checkpoint").resolve())
    assert about["notes"]["history"]["epoch"] == [1] and flat["state_0"] == 5


def test_a_tuned_table_of_format_1_claims_no_more_than_it_covers():
    results = rx.read(Path(__file__).parent / "format-1")
    assert "another search could differ" in " ".join(str(results).split())


def test_groups_of_format_1_still_count():
    folder = Path(__file__).parents[2] / "results/fruits360"
    groups = json.loads((folder / "manifest.json").read_text("utf-8"))["settings"][0]["test_groups"]
    expected = 1 / (pd.Series(groups).value_counts(normalize=True) ** 2).sum()
    assert rx.read(folder).table.effective_groups.max() == pytest.approx(expected)
