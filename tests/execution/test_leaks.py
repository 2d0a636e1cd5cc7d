"""Whole studies on data with near copies, and labels that mean nothing."""

import numpy as np
import pytest
import tiny
from PIL import Image

import regulax as rx

pytestmark = pytest.mark.usefixtures("no_figures")

CELLS = np.random.default_rng(0).integers(0, 200, (240, 8, 8), "u1")
X = np.stack([Image.fromarray(own).resize((16, 16), Image.BICUBIC) for own in CELLS])
Y = np.arange(240) % 4


def memorize(out, *arrays, **options):
    data, model = rx.Data.from_arrays(*arrays, **options), rx.models.MLP(hidden=(64,))
    training = tiny.training(optimizer=rx.Adam(0.005), epochs=30)
    return tiny.run(tiny.study(data=data, model=model, training=training), out)


def test_copies_do_not_lift_a_score_above_chance(tmp_path):
    (row,) = memorize(tmp_path, np.r_[X, X + 9, X + 20], np.tile(Y, 3)).table.itertuples()
    assert row.train_accuracy > 0.95 and row.test_accuracy < 0.45


def test_the_verdict_leaves_out_copied_test_examples_and_the_table_shows_all(tmp_path):
    own = {"x_test": X[:200] + 9, "y_test": Y[:200], "validation": 0}
    results = memorize(tmp_path / "a", X[:120], Y[:120], **own)
    (row,) = results.table.itertuples()
    (kept,) = memorize(tmp_path / "b", X[:120], Y[:120], **own, copies="keep").table.itertuples()
    assert row.test_accuracy < 0.45 < 0.6 < kept.test_accuracy
    assert row.with_copies == pytest.approx(kept.test_accuracy)
    assert "With copies" in str(results) and "120 test examples have a near copy" in str(results)


def test_the_verdict_opens_with_what_scores_mean_if_too_few_are_left(tmp_path):
    results = memorize(tmp_path, X[:60], Y[:60], x_test=X[:64] + 9, y_test=Y[:64])
    assert results.verdict[0].startswith("60 of the 64 test examples have a near copy")
