"""A disk that is really full, and one that is really read-only, in a private mount namespace."""

import shlex
import shutil
import subprocess

import pytest
import tiny

UNSHARE = ["unshare", "--mount", "--map-root-user"]
pytestmark = pytest.mark.slow


def test_the_same_command_recovers_from_a_read_only_or_full_disk(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    tiny.study_file(tmp_path)
    run = shlex.join(tiny.command("run", "study.py", "--workers", 1, "--out"))
    script = f"""
        mkdir disk && mount -t tmpfs -o ro tmpfs disk
        {run} disk/out 2> read-only; echo $? >> statuses
        mount -o remount,rw,size=20k disk
        {run} disk/out 2> full; echo $? >> statuses
        mount -o remount,size=50m disk
        {run} disk/out; echo $? >> statuses
        {run} calm && cmp calm/table.csv disk/out/table.csv
    """
    assert subprocess.run([*UNSHARE, "sh", "-c", script], cwd=tmp_path).returncode == 0
    assert (tmp_path / "statuses").read_text().split() == ["2", "2", "0"]
    for name, cause in (("read-only", "Read-only"), ("full", "No space")):
        message = (tmp_path / name).read_text()
        assert cause in message and "Traceback" not in message
