import io

import numpy as np
import pytest
from hypothesis import given, strategies as st
from rich.console import Console
from scipy import stats

from regulax import report
from regulax.errors import InputError
from regulax.stats.intervals import Interval, pooled_noise
from regulax.store.record import Environment


def right(*counts):
    return [np.arange(300) < count for count in counts]


def test_each_arm_gets_its_outcome(new_study):
    scores = right(200, 210, 220, 205, 215)
    there, here = new_study(), new_study()
    for name in ("same", "other bits", "noise", "far", "lost", "empty", "gone"):
        there.arm(name, correct=scores)
    here.arm("same", correct=scores).arm("other bits", correct=[own[::-1] for own in scores])
    here.arm("noise", correct=right(212, 204, 219, 209, 216)).arm("far", 0.9)
    here.arm("lost", correct=scores, status={3: "diverged"})
    here.arm("empty", status=dict.fromkeys(range(5), "missing")).arm("[new]")
    found = report.compare(here.read(), there.read())
    assert dict(zip(found.table.arm, found.table.outcome, strict=True)) == {
        "same": "identical",
        "other bits": "within seed noise",
        "noise": "within seed noise",
        "far": "different",
        "lost": "different",
        "empty": "too few runs",
        "[new]": "only here",
        "gone": "only there",
    }
    Console(file=(text := io.StringIO())).print(found)
    assert "[new]" in text.getvalue() and found.differences == []


def test_a_change_in_every_seed_is_different_however_the_seeds_spread(new_study):
    here = new_study().arm("a", correct=right(150, 181, 209, 240, 271)).read()
    there = new_study().arm("a", correct=right(160, 190, 220, 250, 280)).read()
    assert list(report.compare(here, there).table.outcome) == ["different"]


def test_arms_without_a_good_run_are_not_identical(new_study):
    lost = new_study(seeds=1).arm("a", status={0: "diverged"}).read()
    assert list(report.compare(lost, lost).table.outcome) == ["too few runs"]


def test_fewer_seeds_can_be_identical(new_study):
    found = report.compare(new_study(seeds=1).arm("a").read(), new_study().arm("a").read())
    assert list(found.table.outcome) == ["identical"]
    assert found.differences == ["seeds is 0 here, and 0, 1, 2, 3 and 4 there."]


def test_differences_in_data_settings_and_environment_are_listed(new_study):
    newer = Environment(versions={"jax": "0.12.2"}, device="cpu", precision="float32")
    record = {"environment": newer, "settings": {"regularizers": [{"class": "L2", "fields": {}}]}}
    here = new_study().arm("a", record=record).setting("copy", fingerprint="fedc").read()
    there = new_study().arm("a", record={"settings": {"regularizers": []}}).read()
    assert report.compare(here, there).differences == [
        "jax is 0.12.2 here, and 0.10.2 there.",
        "fingerprint is fedc here, and 0123456789abcdef there.",
        "a: regularizers is L2() here, and none there.",
    ]


def test_validation_is_not_compared_with_test(new_study):
    with pytest.raises(InputError, match="--no-test"):
        report.compare(new_study().arm("a").read(tested=False), new_study().arm("a").read())


@given(st.integers(1, 10), st.integers(2, 10), st.integers(0, 99))
def test_the_test_is_students(first, second, seed):
    a, b = np.split(np.random.default_rng(seed).normal(size=first + second), [first])
    ours = Interval(a.mean() - b.mean(), (pooled_noise(a, b, 1e-9),))
    assert ours.p == pytest.approx(stats.ttest_ind(a, b).pvalue)
