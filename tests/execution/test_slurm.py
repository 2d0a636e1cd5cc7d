"""These submit real jobs, so they run only where REGULAX_TEST_SLURM says that they may.

Those that preempt, or need two nodes, run only on the cluster of tests/slurm.sh.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import tiny
from tiny import until

import regulax as rx
from regulax.store.checkpoints import saved_steps
from regulax.store.folder import Folder

CLUSTER = os.environ.get("REGULAX_TEST_SLURM")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CLUSTER, reason="needs a Slurm cluster")]
own_cluster = pytest.mark.skipif(CLUSTER != "own", reason="needs the cluster of tests/slurm.sh")
TUNED, FIXED = "rx.add_one(slow=Slow(rx.LogUniform(1e-3, 1)))", "{'slow': Slow()}"


def slurm(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return done.stdout.split()


def states(*jobs):
    queue = slurm("squeue", "--noheader", "--array", "--format", "%F:%t")
    return [own.partition(":")[2] for own in queue if own.partition(":")[0] in jobs]


def reconfigure(changes):
    file = Path(os.environ["SLURM_CONF"])
    for pattern, text in changes.items():
        file.write_text(re.sub(pattern, text, file.read_text(), flags=re.MULTILINE))
    controller = psutil.Process(int(file.with_name("controller.pid").read_text()))
    controller.terminate()  # gang scheduling starts only with the controller
    until(lambda: not controller.is_running())
    slurm("slurmctld")
    slurm("scontrol", "reconfigure")


def write_study(folder, arms):
    (folder / "method.py").write_text(tiny.SLOW)
    tiny.study_file(folder, arms, "from method import Slow", epochs=40, more="trials=2")


def outcomes_without_slurm(folder, arms):
    write_study(folder, arms)
    assert tiny.regulax("run", "study.py", "--out", "local", cwd=folder).returncode == 0
    return tiny.outcomes(rx.read(folder / "local"))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return outcomes_without_slurm(tmp_path_factory.mktemp("calm"), FIXED)


@pytest.fixture
def submit(tmp_path):
    """Gives the jobs once a run is under way, and leaves none behind."""
    jobs = []

    def submitted(*options):
        (tmp_path / "hold").touch()
        done = tiny.regulax("run", "study.py", "--slurm", *options, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        lines = [line for line in done.stdout.splitlines() if line.startswith("Submitted")]
        jobs.extend(line.split()[-1].rstrip(".") for line in lines)
        (tmp_path / "method.py").write_text("raise RuntimeError('edited while queued')")
        until((tmp_path / "waiting").exists)
        return jobs

    yield submitted
    subprocess.run(["scancel", *reversed(jobs)], capture_output=True)


def finish(folder, jobs):
    (folder / "hold").unlink()
    # A requeued job waits for two minutes, and its node refuses it within a second or two.
    time.sleep(3)
    subprocess.run(["scontrol", "update", f"JobId={jobs[0]}", "StartTime=now"], capture_output=True)
    until(lambda: not states(*jobs))


def test_queued_jobs_use_a_snapshot_and_go_on_after_a_warning(submit, tmp_path):
    expected = outcomes_without_slurm(tmp_path, TUNED)
    jobs = submit("--jobs", 2)
    slurm("scancel", "--signal=USR2", f"{jobs[0]}_0", f"{jobs[0]}_1")  # as before a time limit
    until(lambda: states(jobs[0]) == ["PD", "PD"])
    assert saved_steps(Folder(out := tmp_path / "runs/study"))
    finish(tmp_path, jobs)
    assert tiny.outcomes(rx.read(out)) == expected and (out / "report.html").exists()


@own_cluster
@pytest.mark.parametrize(
    ("mode", "of_partition"),
    [
        *((mode, f"GraceTime={grace}") for mode in ("REQUEUE", "CANCEL") for grace in (0, 60)),
        ("SUSPEND,GANG", "GraceTime=0"),
        ("SUSPEND,GANG", "GraceTime=0 PreemptMode=CANCEL"),  # it sets no PreemptTime
    ],
)
def test_a_preempted_task_saves_and_goes_on(mode, of_partition, submit, undisturbed, tmp_path):
    reconfigure({"^PreemptMode=.*": f"PreemptMode={mode}", "GraceTime=.*": of_partition})
    write_study(tmp_path, FIXED)
    jobs, out = submit("--jobs", 1), tmp_path / "runs/study"
    waits = "S" if "SUSPEND" in mode and "CANCEL" not in of_partition else "PD"
    everything = "--partition=urgent", "--nodes=2", "--ntasks=8", "--output=/dev/null"
    [urgent] = slurm("sbatch", "--parsable", *everything, "--wrap=sleep 600")
    try:
        until(lambda: states(urgent) == ["R"] and states(jobs[0]) == [waits], 50)
        assert states(jobs[1]) == ["PD"] and bool(saved_steps(Folder(out))) == (waits == "PD")
    finally:
        slurm("scancel", urgent)
    finish(tmp_path, jobs)
    assert tiny.outcomes(rx.read(out)) == undisturbed
    # The task did it all itself, and left nothing to the job of the report.
    assert "reusing 2" in next(out.glob(f".regulax/slurm/*/logs/{jobs[1]}_*.err")).read_text()


@own_cluster
def test_the_recipe_is_cancelled_for_good_and_can_go_on(submit, undisturbed, tmp_path):
    write_study(tmp_path, FIXED)
    _, run, status, cancel = map(shlex.split, tiny.recipe("Slurm", "sh").splitlines())
    [other] = slurm("sbatch", "--parsable", "--hold", "--output=/dev/null", "--wrap=true")
    jobs = submit(*run[4:])
    write_study(tmp_path, FIXED)
    assert "still has jobs" in tiny.regulax(*run[1:], cwd=tmp_path).stderr
    assert "running" in tiny.regulax(*status[1:], cwd=tmp_path).stdout
    assert tiny.regulax(*cancel[1:], cwd=tmp_path).stdout == "Cancelled 2 jobs.\n"
    until(lambda: not states(*jobs), 50)
    assert states(other) == ["PD"] and saved_steps(Folder(tmp_path / "runs/study"))
    slurm("scancel", other)
    (tmp_path / "waiting").unlink()
    finish(tmp_path, submit(*run[4:]))
    assert tiny.outcomes(rx.read(tmp_path / "runs/study")) == undisturbed


def test_a_submission_that_fails_half_way_leaves_nothing_queued(tmp_path):
    outcomes_without_slurm(tmp_path, TUNED)
    (sbatch := tmp_path / "bin/sbatch").parent.mkdir()
    sbatch.write_text(
        '#!/bin/sh\ngrep -q regulax-report "$1" && { echo over the limit >&2; exit 1; }\n'
        'PATH=${PATH#*:} sbatch --hold "$@" | tee -a submitted\n'
    )
    sbatch.chmod(0o755)
    variables = os.environ | {"PATH": f"{sbatch.parent}:{os.environ['PATH']}"}
    done = tiny.regulax("run", "study.py", "--slurm", "--out", "local", cwd=tmp_path, env=variables)
    assert done.returncode == 2 and "over the limit" in done.stderr
    jobs = (tmp_path / "submitted").read_text().split()[3::4]
    assert len(jobs) == 2 and not states(*jobs) and (tmp_path / "local/table.csv").exists()


@own_cluster
def test_jobs_write_to_a_bucket(bucket_servers, submit, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_study(tmp_path, FIXED)
    finish(tmp_path, submit("--jobs", 2, "--out", out := bucket_servers("gs").bucket / "queued"))
    assert tiny.outcomes(rx.read(out)) == undisturbed and list(tmp_path.glob(".regulax/slurm/*"))


@own_cluster
@pytest.mark.parametrize(
    "asked",
    [
        "--nodes 2 --ntasks-per-node 1 --gpus-per-node 4",
        "--nodes 2 --ntasks 3 --gres gpu:4",
        "--nodes 2 --ntasks 4 --gpus-per-task 2",
        "--nodes 2 --ntasks 8 --gpus-per-task 1",
    ],
)
def test_the_tasks_of_a_step_take_every_gpu_once(asked):
    from regulax.execution.hosts import joining

    variables = "env | grep -E '^(SLURM_(GPUS|STEP|NODEID|LOCALID)|CUDA_VISIBLE)' | xargs"
    taken = []
    for line in subprocess.check_output(
        ["srun", *asked.split(), "sh", "-c", variables], text=True
    ).splitlines():
        own = dict(pair.split("=") for pair in line.split())
        seen = own["CUDA_VISIBLE_DEVICES"].split(",")
        ids = joining(own)["local_device_ids"] or range(len(seen))
        taken += [(int(own["SLURM_NODEID"]), int(seen[n])) for n in ids]
    assert sorted(taken) == [*np.ndindex(2, 4)]


@own_cluster
def test_the_script_for_several_nodes_saves_requeues_and_finishes(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    write_study(tmp_path, FIXED)
    (tmp_path / "job.sh").write_text(tiny.recipe("Slurm", "bash"))
    (tmp_path / "hold").touch()
    [job], out = slurm("sbatch", "--parsable", "job.sh", cwd=tmp_path), tmp_path / "runs/study"
    try:
        until((tmp_path / "waiting").exists)
        slurm("scancel", "--signal=TERM", f"{job}.0")
        until(lambda: states(job) == ["PD"], 100)
        assert saved_steps(Folder(out))
        finish(tmp_path, [job])
    finally:
        slurm("scancel", job)
    assert (results := rx.read(out)).finished and not results.failures
