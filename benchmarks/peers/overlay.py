"""Peers that run on the project's own torch and NumPy. What else each needs goes in a folder under `.peers/`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
#: With NO_OCEAN, PufferLib's setup.py downloads nothing, but reads this name without having set it.
_BUILD_PRELUDE = "import builtins; builtins.c_extension_paths = []"


def environment(*names):
    """The variables with which Python finds the packages that each `NAME.txt` lists, ahead of the project's."""
    folders = [*(str(_installed(name)) for name in names), *filter(None, [os.environ.get("PYTHONPATH")])]
    return _without_nvcc() | {"PYTHONPATH": os.pathsep.join(folders)}


def command(name):
    return [sys.executable, _HERE / f"{name}.py"]


def _installed(name):
    """Dependencies are not followed, since they would bring another torch."""
    folder, requirements = _HERE.parents[1] / ".peers" / name, _HERE / f"{name}.txt"
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != requirements.read_text():
        shutil.rmtree(folder, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
        with tempfile.TemporaryDirectory() as prelude:
            Path(prelude, "sitecustomize.py").write_text(_BUILD_PRELUDE)
            variables = _without_nvcc() | {"NO_OCEAN": "1", "PYTHONPATH": prelude}
            subprocess.run([*pip, "--target", folder, "-r", requirements], env=variables, check=True)
        stamp.write_text(requirements.read_text())
    return folder


def _without_nvcc():
    """Where PufferLib finds nvcc, it takes torch to have CUDA."""
    entries = (entry for entry in os.get_exec_path() if not shutil.which("nvcc", path=entry))
    return os.environ | {"PATH": os.pathsep.join(entries)}
