"""A study's command draws its report again only if that could come out otherwise."""

import pytest
import tiny

import regulax as rx
from regulax.report import figures, files, freshness
from regulax.store.folder import Folder

ARMS = {"baseline": (), "l2": rx.L2(0.1)}


@pytest.fixture
def drawn(no_figures, monkeypatch):
    calls = []
    monkeypatch.setattr(figures, "draw_across", lambda analyses: calls.append(analyses) or [])
    return calls


def rescored(path):
    folder = Folder(path)
    folder.write_record(next(folder.records()).but(seconds=1234.5))


def test_a_rerun_draws_nothing_and_the_report_command_always_does(tmp_path, drawn):
    for _ in range(2):
        results = tiny.run(tiny.study(ARMS), tmp_path)
    assert len(drawn) == 1
    files.write(results)
    tiny.run(tiny.study(ARMS), tmp_path)
    assert len(drawn) == 2


def test_any_change_is_drawn(tmp_path, drawn, monkeypatch):
    def reported(study):
        drawn.clear()
        tiny.run(study, tmp_path)
        return len(drawn), (tmp_path / "table.csv").read_bytes()

    first = reported(study := tiny.study(ARMS))
    for change in (
        lambda: (tmp_path / "table.csv").unlink(),
        lambda: (tmp_path / "report.html").write_text("cut short"),
        lambda: files.write(rx.read(tmp_path, reference="l2")),
        lambda: rescored(tmp_path),
        lambda: monkeypatch.setattr(freshness, "_CODE", b"edited"),
    ):
        change()
        assert reported(study) == first
    assert "1234.5" in (tmp_path / "runs.csv").read_text()
    count, table = reported(tiny.study({"baseline": (), "renamed": ARMS["l2"]}))
    assert count == 1 and b"renamed" in table


def test_a_lost_figure_is_noticed(study):
    results = study.arm("baseline", record={"history": {}}).read()
    with study.folder.claimed():
        files.refresh(results)
    assert freshness.is_fresh(results)
    (results.path / "figures/confusion.pdf").unlink()
    assert not freshness.is_fresh(results)
