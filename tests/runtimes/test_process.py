import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import probes
import psutil
import pytest
from harness import PATIENCE, PROBES, command, environment, launch, running, train, wait_for, weights_of

import sparring
from sparring.machine import usable_cores
from sparring.runtimes import reaper

PSRO = {"method": {"name": "psro", "response": {"steps": 500}, "games": 40}, "rollout": {"envs": 8, "length": 16}}


def pids(kind):
    return {int(path.name.split("-")[1]) for path in Path().glob(f"{kind}-*")}


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "openspiel/leduc_poker", **PSRO},
        pytest.param(
            {"env": {"name": "openspiel/kuhn_poker", "compile": False, "players": 3}, **PSRO}, marks=pytest.mark.full
        ),
        pytest.param(
            {"env": probes.Counting, "learner": {"name": "dqn", "warmup": 0, "replay_ratio": 2}, **PSRO},
            id="dqn",
            marks=pytest.mark.full,
        ),
    ],
)
def test_the_number_of_workers_changes_nothing_but_the_speed(settings):
    inline, *others = (
        train(settings, runtime=runtime, stop={"iterations": 2})
        for runtime in ("inline", {"name": "process", "workers": 1}, {"name": "process", "workers": 3})
    )
    for run in others:
        assert weights_of(run.strategy()) == weights_of(inline.strategy())
        assert {**run.metrics, "seconds": None} == {**inline.metrics, "seconds": None}


def test_a_costly_environment_is_played_by_several_workers_and_every_copy_is_closed():
    settings = {
        "env": {"name": probes.Costly, "folder": "."},
        "rollout": {"envs": 5, "length": 8},
        "stop": {"iterations": 3},
    }
    spread = train(settings, runtime={"name": "process", "workers": 3})
    assert len(pids("stepped") - {os.getpid()}) == 3
    assert weights_of(train(settings).strategy()) == weights_of(spread.strategy())
    assert os.getpid() in pids("stepped")
    assert len(list(Path().glob("made-*"))) == len(list(Path().glob("closed-*"))) > 10
    assert not running(psutil.Process().children(recursive=True))


@pytest.mark.full
def test_a_script_needs_no_main_guard():
    script = """
        import sparring, probes
        print("the script ran")
        class Mine(probes.Endless):
            def play(self, action):
                return REWARD, self.time == 2, False
        REWARD = 3
        for env in (Mine, f"{__file__}:Mine"):
            print(sparring.train(env=env, runtime="process", stop={"iterations": 1}).summary["returns"])
    """
    Path("script.py").write_text(textwrap.dedent(script))
    result = subprocess.run(
        [sys.executable, "script.py"],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env=environment(PYTHONPATH=PROBES.parent),
    )
    assert result.stdout == "the script ran\n" + "{'agent': 6.0}\n" * 2


def test_a_breakpoint_in_the_environment_just_works():
    Path("env.py").write_text(
        "import probes\n"
        "class Env(probes.Endless):\n"
        "    def play(self, action):\n"
        "        breakpoint()\n"
        "        return 1, True, False\n"
    )
    words = "env=env.py:Env", "runtime=inline", "rollout.envs=1", "rollout.length=1", "stop.steps=1"
    result = command(
        "train", *words, input="p self.time + 41\n" + "c\n" * 99, env=environment(PYTHONPATH=PROBES.parent)
    )
    assert result.returncode == 0
    assert "(Pdb) 42" in result.stderr


FAULTY = """
import os, signal, time, ctypes, probes
class Faulty(probes.Costly):
    def __init__(self, fault):
        super().__init__(".")
        self.fault, self.steps = fault, 0
    def play(self, action):
        self.steps += 1
        result = super().play(action)
        if self.steps == 25 and os.path.exists("run"):
            open(f"failing-{os.getpid()}", "w").close()
            if self.fault == "raise":
                raise KeyError("the simulator broke")
            if self.fault == "sleep":
                time.sleep(1000)
            while self.fault == "hold the interpreter":
                ctypes.PyDLL(None).sleep(1000)
        return result
"""


def faulty(fault, *words):
    Path("faulty.py").write_text(FAULTY)
    words = "env=faulty.py:Faulty", f"env.fault={fault}", "rollout.envs=2", "rollout.length=10", "out=run", *words
    return launch("train", "runtime.workers=2", *words, env=environment(PYTHONPATH=PROBES.parent))


@pytest.mark.parametrize("runtime", [pytest.param("inline", marks=pytest.mark.full), "process"])
def test_an_exception_reaches_the_user_once_with_their_line(runtime):
    process = faulty("raise", f"runtime={runtime}", "rollout.failures=0")
    _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert errors.count("KeyError: 'the simulator broke'") == 1
    assert 'faulty.py", line 13, in play\n    raise KeyError("the simulator broke")' in errors
    assert "Traceback" not in errors
    assert len(list(Path().glob("made-*"))) == len(list(Path().glob("closed-*")))
    assert sparring.open("run").summary["steps"] == 0


@pytest.mark.parametrize("fault", ["sleep", "hold the interpreter"])
@pytest.mark.full
def test_no_worker_outlives_a_driver_that_is_killed(fault):
    with faulty(fault) as process:
        wait_for(lambda: len(pids("failing")) == 2)
        descendants = psutil.Process(process.pid).children(recursive=True)
        assert pids("failing") <= {member.pid for member in descendants}
        process.kill()
        wait_for(lambda: not running(descendants), seconds=30)
    if fault == "sleep":
        assert len(list(Path().glob("made-*"))) == len(list(Path().glob("closed-*")))


@pytest.mark.full
def test_a_second_ctrl_c_stops_a_run_that_is_stuck():
    with faulty("sleep") as process:
        wait_for(lambda: len(pids("failing")) == 2)
        descendants = psutil.Process(process.pid).children(recursive=True)
        wait_for(lambda: os.killpg(process.pid, signal.SIGINT) or process.poll())
        assert process.returncode in (130, -signal.SIGINT)
        wait_for(lambda: not running(descendants), seconds=30)
        assert "sparring resume" in process.stderr.read()


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, 99),
        ({"cpu.max": "max 100000"}, 99),
        ({"cpu.max": "50000 100000"}, 1),
        ({"job/cpu.max": "100000 100000", "job/step/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 99),
    ],
)
def test_usable_cores_respect_a_quota(tmp_path, monkeypatch, files, limit):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(99))
    for name, content in (files | {"membership": "0::/job/step\n"}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    assert usable_cores(tmp_path, tmp_path / "membership") == limit


def test_the_reaper_also_ends_those_who_left_the_group_of_the_one_it_watches():
    leader = subprocess.Popen(
        [sys.executable, "-c", "import subprocess; print(subprocess.Popen(['sleep', '99'], process_group=0).pid)"],
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    with leader:
        orphan = psutil.Process(int(leader.stdout.readline()))
    assert running([orphan])
    subprocess.run([sys.executable, "-I", "-S", reaper.__file__], input=f"{leader.pid}\n", text=True, check=True)
    wait_for(lambda: not running([orphan]), 10)
