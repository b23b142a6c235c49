import contextlib
import json
import os
import pty
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, PATIENCE, PROBES, command, environment, launch, train, wait_for, weights_of

import sparring


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines() if line.startswith("import time")}


def test_help_imports_nothing_heavy():
    result = command("--help", env=environment(PYTHONPROFILEIMPORTTIME=1))
    assert result.returncode == 0
    assert all(name in result.stdout for name in ("train", "resume", "exploit", "list"))
    assert "typer" in imported(result)
    assert not imported(result) & {"torch", "numba", "numpy"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train kuhn-psro learner=dqn learner.lrr=1", "'learner.lrr'. Did you mean 'lr'?"),
        ("train env=openspiel/kuhn_pokr", "Did you mean 'kuhn_poker'?"),
        ("train kuhn-psro env.players=1", "cannot load env 'kuhn_poker'"),
        ("train kuhn-pso", "Did you mean 'kuhn-psro'?"),
        ("train absent.yaml", "'absent.yaml' does not exist"),
        ("train", "'env' is required"),
        ("train kuhn-psro out=/proc/run", "cannot write to '/proc/run'"),
        ("train env=builtins:dict", "whose API is not one that Sparring knows"),
        ("resume .", "is not a run folder"),
        ("exploit absent", "'absent' does not exist"),
        ("exploit random", "env=openspiel/kuhn_poker"),
        ("exploit random env=openspiel/chess --episodes 1", "'episodes' is 1"),
        ("eval random --team red", "should be TEAM=STRATEGY"),
        ("eval absent", "'absent' does not exist"),
        ("check absent.py:Env", "absent.py' does not exist"),
        ("export absent out.onnx", "'absent' does not exist"),
        ("train kuhn-psro model=gru model.windw=3", "Did you mean 'window'?"),
        ("train kuhn-psro eval.episode=3", "Did you mean 'episodes'?"),
        ("list lerners", "Did you mean 'learners'?"),
    ],
)
@pytest.mark.full_after(6)
def test_bad_input_exits_2_without_a_traceback_torch_or_numba(words, message):
    result = command(*words.split(), env=environment(PYTHONPROFILEIMPORTTIME=1))
    messages = [line for line in result.stderr.splitlines() if not line.startswith("import time")]
    assert (result.returncode, result.stdout, len(messages)) == (2, "", 1)
    assert message in messages[0]
    assert not imported(result) & {"torch", "numba"}
    assert not list(Path().iterdir())


def test_a_setting_given_as_a_flag_is_shown_its_spelling():
    result = command("train", "kuhn-psro", "--seed", "3")
    assert result.returncode == 2
    assert "--seed" in result.stderr
    assert "as in seed=3" in result.stderr
    assert "seed=3" not in command("report", ".", "--seed", "3").stderr


def test_the_fused_path_never_imports_torch():
    result = command("train", "kuhn-psro", "stop.iterations=1", env=environment(PYTHONPROFILEIMPORTTIME=1))
    assert result.returncode == 0
    assert "numba" in imported(result)
    assert "torch" not in imported(result)


@pytest.mark.parametrize("runtime", ["inline", "process"])
@pytest.mark.full_after(1)
def test_results_go_to_standard_output_and_all_else_to_standard_error(runtime):
    words = "train", f"env={PROBES}:Costly", "env.folder=.", "env.seconds=0", "stop.iterations=1", f"runtime={runtime}"
    verbose, quiet = command(*words, "--json"), command(*words, "--json", "--quiet")
    assert json.loads(verbose.stdout)["steps"] == json.loads(quiet.stdout)["steps"] == 1024
    assert verbose.stderr.count("hello from the environment") > 16
    assert "team agent: agent" in verbose.stderr
    assert "steps/s" in verbose.stderr
    assert "\x1b" not in verbose.stderr
    assert quiet.stderr == ""


@pytest.mark.full
def test_a_terminal_gets_a_live_line():
    terminal, child_end = pty.openpty()
    words = [*COMMAND, "train", "kuhn-psro", "stop.seconds=1.5"]
    screen = b""
    variables = environment(TERM="xterm", COLUMNS=120)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=child_end, env=variables) as process:
        os.close(child_end)
        with contextlib.suppress(OSError):
            while chunk := os.read(terminal, 4096):
                screen += chunk
    os.close(terminal)
    assert process.returncode == 0
    assert all(part in screen for part in (b"\x1b[2K", b"NashConv", b"steps/s", b" left"))


@pytest.mark.full
def test_exploit_and_list(kuhn_run):
    assert json.loads(command("exploit", kuhn_run.path, "--json").stdout) == sparring.exploit(kuhn_run.path)
    assert "NashConv          0.916667" in command("exploit", "random", "env=openspiel/kuhn_poker").stdout
    assert json.loads(command("list", "--json").stdout) == sparring.list()
    for what, expected in {
        "recipes": "leduc-psro",
        "envs": "pettingzoo/mpe/simple_spread",
        "learners": "supports: discrete",
        "methods": "symmetric",
        "settings": "stop.seconds",
        kuhn_run.path: "player_1:10",
    }.items():
        assert expected in command("list", what).stdout


@pytest.mark.parametrize(
    ("number", "status", "runtime"),
    [pytest.param(signal.SIGINT, 130, "process", marks=pytest.mark.full), (signal.SIGTERM, 143, "inline")],
)
def test_a_signal_saves_and_prints_a_command_that_resumes_exactly(number, status, runtime):
    out = Path("我的 run").absolute()
    with launch("train", "kuhn-psro", "stop.episodes=1e9", f"out={out}", f"runtime={runtime}", "--quiet") as process:
        wait_for(lambda: (out / "metrics.csv").exists() and (out / "metrics.csv").read_text().count("nash_conv") > 2)
        os.killpg(process.pid, number)
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == status
    saved = sparring.open(out).summary["iterations"]
    assert saved >= 2

    _, *words = shlex.split(errors.partition("To go on: ")[2])
    assert command(*words, f"stop.iterations={saved + 2}").returncode == 0
    assert weights_of(sparring.load(out)) == weights_of(train("kuhn-psro", stop={"iterations": saved + 2}).strategy())
    finished = command(*words)
    assert finished.returncode == 0
    assert "has finished" in finished.stderr


@pytest.mark.full
def test_ctrl_c_does_not_wait_for_a_slow_batch():
    words = f"env={PROBES}:Costly", "env.folder=.", "env.seconds=0.05", "rollout.length=100000", "rollout.envs=2"
    with launch("train", *words, "runtime.workers=2") as process:
        wait_for(lambda: len(list(Path().glob("stepped-*"))) == 3)
        os.killpg(process.pid, signal.SIGINT)
        assert "Saved. To go on" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 130
