"""Kill a study at random moments, and check that it ends in the table of an undisturbed one.

    python experiments/benchmarks/soak.py [KILLS] [--bucket]      # 50 kills take about 10 minutes

With --bucket, three shards share the study on a MinIO server, which must be on the PATH. The server
is killed too, at every fifth kill, and stays down for up to half a minute.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from regulax import places

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
import servers

STUDY = """
import regulax as rx
study = rx.Study(
    data=rx.Data("digits"),
    model=rx.models.MLP(hidden=(64,)),
    training=rx.Training(rx.Adam.tuned(), epochs=60),
    arms=rx.add_one(all=(rx.Dropout(), rx.BatchNorm(), rx.EarlyStopping())),
    seeds=3,
    trials=2,
)
"""


class Study:
    """Its commands: one, or a shard each."""

    def __init__(self, out, shards=1):
        self.out, self._shards = out, shards
        self.commands = [*map(self._start, range(shards))]

    def ends_within(self, seconds):
        deadline = time.monotonic() + seconds
        while self._running and time.monotonic() < deadline:
            time.sleep(0.05)
        statuses = {command.returncode for command in self.commands}
        assert statuses <= {0, None}, f"{self.out} failed:\n{Path('log').read_text()[-3000:]}"
        return not self._running

    def kill_one(self, rng):
        """With its workers, or alone. It is then started again."""
        index = self.commands.index(command := rng.choice(self._running))
        rng.choice([os.killpg, os.kill])(command.pid, signal.SIGKILL)
        command.wait()
        self.commands[index] = self._start(index)

    def files(self, folder):
        return places.times(self.out / folder)

    @property
    def _running(self):
        return [command for command in self.commands if command.poll() is None]

    def _start(self, index):
        command = [sys.executable, "-m", "regulax", "run", "study.py", "--out", str(self.out)]
        command += ["--checkpoint-seconds", "0.1"]
        command += ["--shard", f"{index}/{self._shards}", "--workers", "1"] * (self._shards > 1)
        with Path("log").open("a") as log:
            return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, process_group=0)


def main(wanted, server):
    Path("study.py").write_text(STUDY)
    home, shards = (server.bucket, 3) if server else (Path(), 1)
    assert Study(Path("calm")).ends_within(600)
    began = time.monotonic()
    assert Study(home / "timed", shards).ends_within(600)
    whole, table = time.monotonic() - began, Path("calm/table.csv").read_bytes()
    rng, kills, studies, saved, outages = random.Random(0), 0, 0, 0, 0
    while kills < wanted:
        studies += 1
        study, finished = Study(home / f"killed{studies}", shards), {}
        while not study.ends_within(rng.uniform(0.2, 0.8) * whole if kills < wanted else 600):
            assert kills < wanted, f"{study.out} does not end"
            study.kill_one(rng)
            kills += 1
            if server and kills % 5 == 0:
                server.stop()
                time.sleep(rng.uniform(1, 30))
                server.start()
                outages += 1
            saved += bool(study.files(".regulax/checkpoints"))
            records = {n: at for n, at in study.files("records").items() if n.endswith(".json")}
            assert finished.items() <= records.items(), "a finished run was lost or repeated"
            finished = records
        assert (study.out / "table.csv").read_bytes() == table, f"{study.out} has another table"
        assert not study.files(".regulax/checkpoints"), f"{study.out} left checkpoints"
        assert sum(name.endswith("about.json") for name in study.files("weights")) == 2
    print(
        f"{kills} kills and {outages} outages in {studies} studies, {saved} with a checkpoint: "
        "every table is the same."
    )


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("kills", type=int, nargs="?", default=50)
parser.add_argument("--bucket", action="store_true")
given = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ |= {"REGULAX_CACHE": str(Path("cache").resolve()), **servers.OFFLINE}
    store = servers.Server("s3", Path("minio").resolve()) if given.bucket else None
    with store or contextlib.nullcontext():
        main(given.kills, store)
