"""What a page's commands find in place of the programs and packages that cannot be used in a test."""

import shlex
import shutil
import sys
from pathlib import Path

from manual.blocks import ROOT

PYTHON, CLONE = shlex.quote(sys.executable), shlex.quote(str(ROOT))
NAMES_A_FILE = 'while [ "$1" != -f ]; do shift; done; test -f "$2"'
PROGRAMS = {
    "sparring": f'exec {PYTHON} -m manual.budgets "$@"',
    "python": f'exec {PYTHON} "$@"',
    "pip": """
        test $# = 2; test "$1" = install; test "${2%%[*}" = .
        for extra in $(echo "${2#.}" | tr '[],' ' '); do grep -q "^$extra = \\[" pyproject.toml; done
    """,
    # The make that runs the tests hands down its own variables, such as ARGS.
    "make": f"""
        env -i {shutil.which("make")} --dry-run --file={CLONE}/Makefile VENV=.venv "$@" > planned
        sed -n 's|^.venv/bin/sparring |sparring |p' planned | bash -e
    """,
    "sbatch": 'while [ "${1#--}" != "$1" ]; do shift; done; SLURM_JOB_NUM_NODES=1 exec "$@"',
    "docker": NAMES_A_FILE,
    "kubectl": NAMES_A_FILE,
}
#: Words of a page that name another machine, or that cost minutes and are not a run's budget.
REPLACED = {
    "10.0.0.1:6379": "127.0.0.1:6379",
    "~/miniconda3/envs/isaac/bin/python": '"$DEXHANDS_PYTHON"',
    "learner.updates=3000": "learner.updates=30",
    "env.time_limit=500": "env.time_limit=20",
    "rollout.envs=2048": "rollout.envs=8",
}
RAY_HEAD = "ray start --head --port=6379 --num-cpus=2 --include-dashboard=false --disable-usage-stats"


def furnish():
    """Makes this folder look like a clone. Gives the folder of the programs, which also holds the packages."""
    for name in ("examples", "deploy", "pyproject.toml", "constraints.txt"):
        Path(name).symlink_to(ROOT / name)
    for script in (ROOT / "scripts").glob("*.sh"):
        _program(Path("scripts", script.name), f"test -x {shlex.quote(str(script))}")
    folder = Path(".stand-ins").absolute()
    for name, script in PROGRAMS.items():
        _program(folder / name, script)
    (folder / "smac").mkdir()
    (folder / "smac/env.py").write_text("from starcraft_stand_in import StarCraft2Env\n")
    return folder


def _program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\nset -eo pipefail\n{script}\n")
    path.chmod(0o700)
