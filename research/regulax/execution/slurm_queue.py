"""Asking Slurm about a study's jobs, and cancelling or requeueing them."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from regulax.errors import InputError
from regulax.store.folder import Folder

_MOST_RESTARTS = 1000


def home_of(folder: Folder) -> Path:
    """For its jobs' scripts, snapshots and logs. Slurm knows no bucket, and expands % in paths."""
    if isinstance(folder.private, Path) and not {*"%\\"} & {*str(folder.private)}:
        return folder.private / "slurm"
    name = hashlib.sha256(os.fsencode(str(folder.private))).hexdigest()[:12]
    return Path("~/.regulax/slurm", name).expanduser().resolve()


def jobs(home: Path) -> list[str]:
    """Those whose scripts lie below `home`. No list is kept that a kill could cut short."""
    if not shutil.which("sbatch"):
        raise InputError("This needs Slurm's sbatch, which is not on the PATH.")
    listed = _ask("squeue", "--noheader", "--user", str(os.getuid()), "--format", "%F %o")
    pairs = (line.partition(" ")[::2] for line in listed.splitlines())
    return sorted({job for job, script in pairs if Path(script).is_relative_to(home)}, key=int)


def cancel(home: Path) -> list[str]:
    if found := jobs(home):
        _ask("scancel", *reversed(found))  # the end of an earlier stage would start a later one
    return found


def requeue(job: str, is_warned: bool, log: str) -> None:
    """For a task that has saved its work, unless somebody cancelled it.

    Preemption sends the same SIGTERM as `scancel`. Slurm itself requeues a preempted job only under
    one `PreemptMode`, and even then not if it ends within its grace time.
    """
    fields = dict(re.findall(r"(\w+)=(\S*)", _ask("scontrol", "show", "job", job))[::-1])
    if fields["JobState"] == "RUNNING" or "CANCELLED AT" not in log:
        goes_on = is_warned or fields.get("PreemptTime", "None") != "None"
    else:  # of a job that is being ended, only the log always has the cause
        goes_on = bool(re.search("DUE TO (PREEMPTION|TIME LIMIT)", log))
    if goes_on and int(fields["Restarts"]) < _MOST_RESTARTS:
        # It refuses a job that Slurm has requeued already.
        subprocess.run(["scontrol", "requeue", job], check=False)


def _ask(*command: str) -> str:
    # Such variables would filter the answer.
    plain = {
        name: own for name, own in os.environ.items() if not name.startswith(("SQUEUE", "SCANCEL"))
    }
    done = subprocess.run(command, capture_output=True, env=plain)
    if done.returncode:
        raise OSError(f"{command[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
