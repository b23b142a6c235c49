"""A read-only installation, a cold compile cache, a small /dev/shm and an awkward folder, all at once."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, environment

import sparring

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.full
def test_two_runs_at_once_on_a_harsh_machine(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("cannot make a mount namespace here")
    folder = tmp_path / "实验 one"
    shutil.copytree(
        Path(sparring.__file__).parent, folder / "installed/sparring", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("home", "临时 files"):
        (folder / name).mkdir()
    train = shlex.join([*COMMAND, "train", "kuhn-psro", "stop.iterations=2", "--json"])
    script = f"""
        set -e
        mount -t tmpfs -o size=64m tmpfs /dev/shm
        for name in installed home; do mount --bind $name $name; mount -o remount,ro,bind $name; done
        {train} > first.json & first=$!
        {train} > second.json
        wait $first
    """
    changes = {"PYTHONPATH": folder / "installed", "HOME": folder / "home", "TMPDIR": folder / "临时 files"}
    changes |= dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"])
    subprocess.run([*PRIVATE_MOUNTS, "bash", "-c", script], cwd=folder, env=environment(**changes), check=True)

    first, second = (json.loads((folder / name).read_text()) for name in ("first.json", "second.json"))
    assert first["path"] != second["path"]
    assert first["nash_conv"] == second["nash_conv"] == pytest.approx(sparring.exploit(first["path"])["nash_conv"])
    assert list((folder / "临时 files").rglob("*.nbi"))
