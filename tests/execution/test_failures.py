import errno
import os

import pytest
import tiny

import regulax as rx
from regulax.execution import worker
from regulax.store.folder import Folder


class Broken(rx.Regularizer):
    def penalty(self, params):
        return params["no such layer"]


class Unlucky(rx.Regularizer):
    """Raises in a run whose first loss is the one named."""

    loss: float = 0.0

    def stopping(self, history):
        if history["objective"][0] == pytest.approx(self.loss, abs=1e-4):
            raise RuntimeError("unlucky")
        return rx.Decision(False, True)


@pytest.mark.parametrize("strategy", ["auto", "pack"])
def test_the_others_finish_when_runs_diverge_or_raise(strategy, tmp_path):
    calm = tiny.run(tiny.study(seeds=3), tmp_path / "calm")
    arms = rx.add_one(
        wild=rx.Arm(training={"optimizer": {"learning_rate": 1e30}}),
        broken=Broken(),
        unlucky=Unlucky(calm.record("baseline", 1).history["objective"][0]),
    )
    results = tiny.run(tiny.study(arms, seeds=3), tmp_path / "out", strategy=strategy)
    assert results.runs.groupby("arm").status.agg(list).to_dict() == {
        "baseline": ["ok"] * 3,
        "wild": ["diverged"] * 3,
        "broken": ["failed"] * 3,
        "unlucky": ["ok", "failed", "ok"],
    }
    assert list(results.runs.test_loss[:3]) == pytest.approx(list(calm.runs.test_loss), abs=1e-5)
    assert "2 of 3" in str(results) and "unlucky" in results.record("unlucky", 1).traceback
    assert results.failures == 7 and results.manifest.settings[0].recommended == "baseline"


def test_a_failed_run_is_tried_again_and_a_pack_too_large_is_halved(tmp_path, monkeypatch):
    train, room, sizes = worker.Worker._train, 0, []

    def limited(self, jobs):
        sizes.append(len(jobs))
        if len(jobs) > room:
            raise RuntimeError("RESOURCE_EXHAUSTED: out of memory")
        train(self, jobs)

    monkeypatch.setattr(worker.Worker, "_train", limited)
    assert tiny.run(tiny.study(seeds=4), tmp_path, strategy="pack").failures == 4
    room, sizes = 2, []
    assert tiny.run(tiny.study(seeds=4), tmp_path, strategy="pack").failures == 0
    assert sizes == [4, 2, 2]


def test_a_full_disk_is_an_error_and_no_failed_run(tmp_path, monkeypatch):
    write, written = Folder.write_record, []

    def filling(self, record):
        if written:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(write(self, record))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Folder, "write_record", filling)
        tiny.run(tiny.study(), tmp_path)
    kept = tiny.stamps(tmp_path)
    assert list(tiny.run(tiny.study(), tmp_path).runs.status) == ["ok", "ok"]
    assert len(kept) == 1 and kept.items() <= tiny.stamps(tmp_path).items()


class Fragile(rx.Regularizer):
    strength: float = 0.01
    broken = False

    def penalty(self, params):
        return self.strength * (params["logits"]["kernel"] ** 2).sum()

    def stopping(self, history):
        if Fragile.broken:
            raise MemoryError("this once")
        return rx.Decision(False, True)


def test_shards_agree_on_runs_that_failed_and_the_last_concludes(tmp_path, monkeypatch):
    study = tiny.study(rx.add_one(fragile=Fragile(rx.LogUniform(1e-3, 1))), trials=2)
    monkeypatch.setattr(Fragile, "broken", True)
    first = tiny.run(study, tmp_path, shard=(0, 2))
    monkeypatch.setattr(Fragile, "broken", False)
    last = tiny.run(study, tmp_path, shard=(1, 2))
    assert last.manifest.settings[0].arms[1].runs == first.manifest.settings[0].arms[1].runs
    assert last.finished and (tmp_path / "predictions.csv").exists()
    assert all(own.score for own in tiny.run(study, tmp_path).manifest.settings[0].arms[1].trials)
