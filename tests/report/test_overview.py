"""Tables across settings, costs and budgets, and the table for a paper."""

import itertools
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import regulax as rx
from regulax import report
from regulax.report.formats import paper
from regulax.store.manifest import TrialEntry
from regulax.store.record import Packed
from regulax.training.metrics import CalibrationError

GAINS = {"a": 0.1, "b": 0.02, "c": -0.12, "d": 0.15}


def several(study, gains=GAINS, arms=("method",)):
    for name, gain in gains.items():
        study.arm("baseline", 0.7, record={"training_seconds": 2.0, "flops": 100})
        for arm in arms:
            study.arm(arm, 0.7 + gain, record={"training_seconds": 3.0, "flops": 200})
        source = {"class": "Data", "args": [name[0]], "fields": {}}
        study.setting(name, data=source, fingerprint=name)
    return study.read()


def differences(results):
    return results.table.query("arm == 'method'").difference.to_numpy()


def test_the_mean_difference_has_a_t_interval_over_data_sets(study):
    results = several(study)
    row, each = results.across.iloc[1], differences(results)
    assert (row.difference_low, row.difference_high) == pytest.approx(
        stats.ttest_1samp(each, 0).confidence_interval()
    )
    outcomes = results.table.outcome.tolist()
    assert (row.wins, row.losses) == (outcomes.count("better"), 1)
    assert (row.mean_rank, row.ahead, row.behind, row.outcome) == (1.25, 3, 1, "unclear")


def test_settings_on_one_data_set_count_once(study):
    results = several(study, {"a1": 0.1, "a2": 0.1, "a3": 0.1, "b": -0.1})
    row, each = results.across.iloc[1], differences(results)
    assert (row.settings, row.data_sets) == (4, 2)
    assert row.difference == pytest.approx((each[:3].mean() + each[3]) / 2)


def test_data_sets_that_agree_by_chance_give_no_false_certainty(study):
    right = np.tile(study.draw(0.7), (5, 1))
    other = right ^ (np.random.default_rng(0).random(right.shape) < 0.05)
    for name in "abc":
        study.arm("baseline", correct=right).arm("method", correct=other)
        study.setting(name, data={"class": "Data", "args": [name], "fields": {}}, fingerprint=name)
    row = study.read().across.iloc[1]
    assert row.difference_high - row.difference_low > 0.02


def test_the_expected_best_is_the_mean_over_every_draw_of_trials(study):
    scores = [0.5, 0.9, None, 0.6]
    trials = [TrialEntry(values={}, score=score, runs=[], seed=0) for score in scores]
    budgets = study.arm("baseline", trials=trials).read().budgets
    draws = (itertools.product([0.5, 0.9, 0.5, 0.6], repeat=count) for count in range(1, 5))
    expected = [np.mean([*map(max, own)]) for own in draws]
    assert budgets.expected_validation_score.tolist() == pytest.approx(expected)


def test_a_layout_chooses_the_columns_names_and_digits(study):
    results = several(study)
    layout = rx.Layout(
        ["test", "test:difference", "time", "flops"],
        {"method": "R&D", "a": "Set A"},
        3,
        "5% up",
        "t:1",
    )
    report.write(results.laid_out(layout))
    text, row = (results.path / "paper.tex").read_text(), results.table.iloc[1]
    line = next(line for line in text.splitlines() if line.startswith(r"R\&D"))
    cells = f"{100 * row.test_accuracy:.3f}", f"+{100 * row.difference:.3f}", "1.50", "2.00"
    assert all(own in cell for own, cell in zip(cells, line.split(" & ")[1:], strict=True))
    assert all(part in text for part in ("Set A", r"\caption{5\% up", r"\label{t:1}"))
    with pytest.raises(rx.InputError, match="Did you mean 'time'"):
        results.laid_out(rx.Layout(["tiem"]))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(("settings", "arms", "columns"), [(1, 2, 2), (3, 4, 4), (9, 14, 6)])
def test_the_table_fits_a_two_column_paper(new_study, tmp_path, settings, arms, columns):
    names = [f"dropout+batch_norm+$%_{n}" for n in range(arms)]
    results = several(new_study(seeds=3), {f"{n} Wide set": 0.1 for n in range(settings)}, names)
    shown = ["test", "time", "test:difference", "test:loss", "rank", "flops"][:columns]
    tables = [paper.render(results.analyses, rx.Layout(shown, wide=own)) for own in (False, True)]
    (tmp_path / "main.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[textwidth=6.5in,textheight=9in]{geometry}"
        + "\n".join([r"\usepackage{booktabs}\begin{document}", *tables, r"\end{document}"])
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "main.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "Output written" in log and "Overfull" not in log and "too large" not in log


def test_the_protocol_states_what_was_done(study):
    text = several(study).protocol
    assert text.count("with 5 seeds") == text.count("No value was tuned") == 1
    assert "counts 4 data sets" in text and "corruption" not in text


def test_two_honest_arms_do_not_differ_in_calibration(new_study):
    """Bins of middling confidence are noisy, and noise counts as error however many seeds ran."""

    def honest(name, sure):
        results = np.c_[sure, rng.random(len(sure)) < sure]
        scores, labels = study.scores(results[:, 1]), np.zeros(len(sure), int)
        found = {
            "values": scores.values | {metric.name: metric.value(results, labels)},
            "marks": {metric.name: Packed.of(metric.marks(results, labels))},
            "biases": {metric.name: metric.noise_floor(results)},
        }
        study.arm(name, record={"test": scores.but(**found)})

    study, rng, metric = new_study(counts=(999,) * 3), np.random.default_rng(0), CalibrationError()
    honest("baseline", rng.uniform(0.1, 1, 2997))
    honest("sure", np.full(2997, 0.999))
    row = study.read().scores.query("metric == 'calibration_error'").iloc[1]
    assert row.difference < -0.015 and row.outcome == "unclear"
