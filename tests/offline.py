"""Running Ray where its start-up can reach nothing: in a network namespace that has no route out."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import COMMAND, EXAMPLES, PROBES, environment

from benchmarks.peers.offline import wrapped


@functools.cache
def _can_isolate():
    return bool(shutil.which("unshare")) and not subprocess.run(wrapped([sys.executable, "-c", ""])).returncode


def isolated(command):
    if not _can_isolate():
        pytest.skip("cannot make a network namespace here, and Ray is never started outside one")
    return wrapped(command)


def surroundings(**changes):
    """The tests' modules can be imported, and Ray keeps its token out of the user's home."""
    paths = [str(PROBES.parent), str(EXAMPLES.parent), *filter(None, [environment().get("PYTHONPATH")])]
    return environment(PYTHONPATH=":".join(paths), RAY_AUTH_TOKEN="0123456789abcdef" * 4, **changes)


def launch_on(runtime, *words, before=()):
    """`sparring WORDS` with that runtime. What it says goes to the file `said`."""
    command = [*before, *COMMAND, *map(str, words[:2]), f"runtime={runtime}", *map(str, words[2:])]
    with Path("said").open("a") as said:
        command = isolated(command) if runtime == "ray" else command
        return subprocess.Popen(command, stdout=said, stderr=said, env=surroundings(), start_new_session=True)


def said():
    return Path("said").read_text()
