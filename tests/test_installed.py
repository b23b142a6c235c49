"""The package works away from its checkout.

Its dependencies are borrowed from the tests' own environment, unless INSTALL_FOR names a Python to install them for.
"""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from harness import environment

ROOT = Path(__file__).parents[1]
PYTHON = os.environ.get("INSTALL_FOR")


def output(*words, **options):
    done = subprocess.run(
        [*map(str, words)], capture_output=True, text=True, env=environment(PYTHONPATH=None), **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel():
    output(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path("dist").absolute(), cwd=ROOT)
    return next(Path("dist").glob("*.whl"))


def git_url():
    """A repository of the files as they stand, so that changes which are not committed are tested too."""
    for name in output("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            Path("origin", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("origin", name))
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        output("git", *words, cwd="origin")
    return f"git+{Path('origin').absolute().as_uri()}"


def install(source):
    home = Path("venv").absolute()
    python = home / "bin/python"
    if PYTHON:
        output(PYTHON, "-m", "venv", home)
        torch = next(line for line in (ROOT / "constraints.txt").read_text().split() if line.startswith("torch=="))
        output(python, "-m", "pip", "install", source, torch)
    else:
        output(sys.executable, "-m", "venv", "--without-pip", home)
        # A plain path is not searched for .pth files, so the checkout's editable install stays out of sight.
        (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
        output(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", source)
    return home


@pytest.mark.parametrize("source", [pytest.param(own, marks=pytest.mark.full) for own in (wheel, git_url)])
def test_it_trains_reports_and_plays(source):
    home = install(source())
    command = home / "bin/sparring"
    assert output(home / "bin/python", "-c", "import sparring; print(sparring.__file__)").startswith(str(home))

    summary = json.loads(output(command, "train", "kuhn-psro", "stop.iterations=5", "out=run", "--json"))
    assert summary["nash_conv"] < 0.5
    Path("run/report.html").unlink()
    output(command, "report", "run", "--figures", "figures")
    assert "NashConv" in Path("run/report.html").read_text()
    assert any(Path("figures").glob("*.pdf"))

    for strategy in ("run", "connect-four"):
        moves = "".join(f"{move % 7}\n" for move in range(200))
        played = json.loads(output(command, "play", strategy, "--episodes", 1, "seed=0", "--json", input=moves))
        assert played["wins"] + played["draws"] + played["losses"] == 1


def test_the_wheel_holds_every_file_of_the_package():
    shutil.unpack_archive(wheel(), "unpacked", "zip")

    def files(folder):
        return {own.relative_to(folder) for own in folder.rglob("*.*") if "__pycache__" not in own.parts}

    assert files(Path("unpacked/sparring")) == files(ROOT / "src/sparring")
