"""Each fault in docs/faults.md, on each runtime that has workers."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from harness import PATIENCE, metrics_of, running, train, values_of, wait_for, weights_of
from offline import launch_on, output

import sparring
from benchmarks.soak import workers_of
from sparring import storage

on_both_runtimes = pytest.mark.parametrize("runtime", ["process", "ray"])
#: Ray takes ten seconds to start, so the faults whose handling does not depend on it have it in the full tests only.
ray_in_full = pytest.mark.parametrize("runtime", ["process", pytest.param("ray", marks=pytest.mark.full)])
SPREAD = {"env": "mpe/simple_spread", "learner": "mappo", "rollout": {"envs": 16, "length": 25, "batches": 2}}
LEDUC = {"env": "openspiel/leduc_poker", "method": {"name": "psro", "response": 3000}, "rollout": {"batches": 2}}


def launch(runtime, settings, *words, **options):
    Path("settings.json").write_text(json.dumps(settings))
    return launch_on(
        runtime, "train", "settings.json", "runtime.workers=2", "out=run", "resume=auto", *words, **options
    )


def trapped(*traps, batches=12, **more):
    """The job worker plays copy 0, and a rollout worker copy 1. A batch is 20 steps and 4 episodes."""
    env = {"name": "hazards:Trapped", "traps": traps, "after": "run/run.json", **more}
    return {"env": env, "rollout": {"envs": 2, "length": 10}, "stop": {"iterations": batches}}


def finished(process, status=0):
    assert process.wait(PATIENCE) == status, output()
    return sparring.open("run")


def rows_written():
    return (path := Path("run/metrics.csv")).exists() and path.read_text().count("\n") - 1


def wait_for_more_rows():
    before = rows_written()
    wait_for(lambda: rows_written() > before)


def require_gone(descendants):
    with contextlib.suppress(AssertionError):
        wait_for(lambda: not running(descendants), seconds=10)
    assert not [process.cmdline()[:3] for process in running(descendants)]


@pytest.mark.parametrize("runtime", ["process", "ray"])
@pytest.mark.full_after(1)
def test_a_rollout_worker_that_is_killed_crashes_or_hangs_is_replaced_and_its_work_counts_once(runtime):
    faults = "SIGKILL", "SIGSEGV", "sleep", "hold the interpreter"
    traps = [(1, 25 + number, fault) for number, fault in enumerate(faults)]
    run = finished(launch(runtime, trapped(*traps), "runtime.hang_seconds=3"))
    assert len(list(Path().glob("sprung-*"))) == run.summary["lost_workers"] == sum(values_of(run, "lost_workers")) == 4
    assert (run.summary["steps"], run.summary["episodes"]) == (240, 48)
    assert "hung for 3 s (runtime.hang_seconds) in spring, at line" in Path("run/log.txt").read_text()
    assert "gave no sign of life for 3 s" in output()


@ray_in_full
@pytest.mark.parametrize(("copy", "who"), [(0, "the job of 'joint'"), (1, "one batch")])
@pytest.mark.full
def test_work_that_kills_its_worker_three_times_stops_the_run(runtime, copy, who):
    settings = trapped((copy, 25, "SIGSEGV"), again=True) | {"rollout": {"envs": 2, "length": 30}}
    assert finished(launch(runtime, settings), 1).summary["steps"] == 0
    assert re.search(f"{who} lost its (rollout )?worker 3 times", output())
    if runtime == "process":
        # Ray merges its workers' repeated lines, so there the crashes cannot be counted.
        assert output().count("Fatal Python error: Segmentation fault") == 3


@pytest.mark.parametrize(
    ("runtime", "settings", "iterations"),
    [
        pytest.param("process", LEDUC, 12, id="process-leduc"),
        pytest.param("ray", SPREAD, 200, id="ray-spread", marks=pytest.mark.full),
        pytest.param("process", SPREAD, 200, id="process-spread", marks=pytest.mark.full),
        pytest.param("ray", LEDUC, 12, id="ray-leduc", marks=pytest.mark.full),
    ],
)
def test_killing_the_learner_and_then_the_driver_as_it_writes_changes_no_bit(runtime, settings, iterations):
    settings = settings | {"stop": {"iterations": iterations}, "checkpoint": {"seconds": 0}}
    shared_memory, driver = set(Path("/dev/shm").iterdir()), launch(runtime, settings)
    wait_for(lambda: rows_written() and ",return," in Path("run/metrics.csv").read_text())
    workers_of(driver.pid)[0].kill()
    wait_for(lambda: "lost_workers" in Path("run/metrics.csv").read_text())
    wait_for_more_rows()
    descendants = psutil.Process(driver.pid).children(recursive=True)
    while not any(Path("run/checkpoints").glob("*.partial")):
        assert driver.poll() is None
    driver.kill()
    require_gone(descendants)
    assert not [path for path in set(Path("/dev/shm").iterdir()) - shared_memory if path.exists()]

    # The dead driver's lock is no obstacle.
    run, undisturbed = finished(launch("process", settings)), train(settings)
    assert run.summary["lost_workers"] == 1
    assert weights_of(run.strategy()) == weights_of(undisturbed.strategy())
    assert [row for row in metrics_of(run) if "lost_workers" not in row] == metrics_of(undisturbed)
    assert not list(Path("run").rglob("*.partial"))


def test_a_lost_replay_buffer_comes_from_the_last_checkpoint_and_all_else_from_the_last_round():
    settings = SPREAD | {"learner": {"name": "dqn", "replay_ratio": 0.5, "warmup": 0}, "stop": {"iterations": 8}}
    with sparring.start(settings, out="run", quiet=True) as run:
        for progress in run:
            if progress.iteration == 2:
                run.save()
            if progress.iteration == 6:
                workers_of(os.getpid())[0].kill()
    saved = storage.load_tree(max(Path("run/checkpoints").iterdir()), "checkpoint")["driver"]["hosts"]
    ((_, learner),), ((_, stores),) = saved["learners"], saved["stores"]
    assert learner["steps"] == 8 * 16 * 25
    # Two batches of three agents from before the checkpoint, and two from after the loss.
    assert stores["0.replay"]["rings"][0]["written"] == 4 * 16 * 25 * 3
    assert "from the last checkpoint" in Path("run/log.txt").read_text()


@pytest.mark.full
def test_the_matches_of_a_lost_worker_are_played_again_and_count_once():
    env = {"name": "openspiel/kuhn_poker", "compile": False}
    settings = {"env": env, "method": {"name": "psro", "initial": ["random"] * 3, "games": 300, "response": 100}}
    settings |= {"rollout": {"envs": 8}, "stop": {"iterations": 1}}

    def kill_before_the_table(progress):
        if progress.episodes and not progress.summary["lost_workers"] and not progress.iteration:
            workers_of(os.getpid())[-1].kill()

    run = train(settings, runtime={"name": "process", "workers": 2}, callback=kill_before_the_table)
    undisturbed = train(settings)
    assert run.summary["lost_workers"] == 1
    assert run.summary["evaluation_episodes"] == undisturbed.summary["evaluation_episodes"] == 25 * 300
    assert (run.payoffs().values == undisturbed.payoffs().values).all()


@ray_in_full
@pytest.mark.full
def test_sigterm_saves_the_last_round_in_time_though_a_worker_is_stuck(runtime):
    driver = launch(runtime, trapped((1, 5, "raise"), (0, 35, "hold the interpreter")))
    wait_for(Path("sprung-1").exists)
    descendants, began = psutil.Process(driver.pid).children(recursive=True), time.monotonic()
    with pytest.raises(sparring.ConfigError, match="another process is writing"):
        sparring.resume("run", runtime="inline")
    driver.send_signal(signal.SIGTERM)
    run = finished(driver, 143)
    assert time.monotonic() - began < 20
    require_gone(descendants)
    assert (run.summary["steps"], run.summary["dropped_episodes"]) == (60, 1)
    assert 'raise KeyError("the simulator broke")' in output()


@on_both_runtimes
@pytest.mark.full
def test_sigterm_cuts_a_long_batch_short_and_a_slow_one_is_no_hang(runtime):
    settings = trapped((0, 1500, "raise")) | {"rollout": {"envs": 1, "length": 100_000}}
    driver = launch(runtime, settings, "runtime.hang_seconds=2")
    wait_for(Path("sprung-0").exists)
    driver.send_signal(signal.SIGTERM)
    summary = finished(driver, 143).summary
    assert (summary["lost_workers"], summary["dropped_episodes"]) == (0, 1)


@pytest.mark.full
@on_both_runtimes
def test_sigterm_to_every_process_at_once_saves_too(runtime):
    driver = launch(runtime, trapped(batches=10**6))
    wait_for_more_rows()
    # Ray ends a driver whose node has gone, so its servers are spared.
    others = workers_of(driver.pid) if runtime == "ray" else psutil.Process(driver.pid).children(recursive=True)
    for process in [driver, *others]:
        process.terminate()
    run = finished(driver, 143)
    assert run.summary["steps"] == run.metrics["steps"][-1] > 0


@pytest.mark.parametrize("trouble", ["a worker is slow", "all get the signal"])
@pytest.mark.full
def test_sigterm_saves_the_replay_buffer_too(trouble):
    learner = {"learner": {"name": "dqn", "replay_ratio": 0.1}, "checkpoint": {"seconds": 1000}}
    driver = launch("process", trapped((1, 45, "sleep" if "slow" in trouble else "SIGCONT"), batches=10**6) | learner)
    wait_for(Path("sprung-0").exists)
    for process in [driver, *(workers_of(driver.pid) if "all" in trouble else ())]:
        process.terminate()
    assert finished(driver, 143).summary["steps"] >= 80
    saved = storage.load_tree(max(Path("run/checkpoints").iterdir()), "checkpoint")["driver"]["hosts"]
    assert saved["stores"][0][1]["0.replay"]["rings"][0]["written"] >= 70


@ray_in_full
def test_a_full_disk_gives_a_clear_error_and_leaves_the_checkpoint_before_whole(runtime):
    mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*mounts, "true"]).returncode:
        pytest.skip("cannot make a mount namespace here")
    # The replay buffer makes each checkpoint larger than the last.
    settings = SPREAD | {"learner": {"name": "dqn", "replay_ratio": 0.1}, "checkpoint": {"seconds": 0}}
    script = 'mkdir run; mount -t tmpfs -o size=4m tmpfs run; "$@"; status=$?; cp -r run kept; exit $status'
    assert launch(runtime, settings, before=[*mounts, "sh", "-c", script, "sh"]).wait(PATIENCE) == 1
    assert "No space left on device" in output()
    assert "Traceback" not in output()
    steps = sparring.open("kept").summary["steps"]
    run = sparring.resume("kept", stop={"steps": steps + 1600}, runtime="inline", quiet=True)
    assert 0 < steps < run.summary["steps"]
    assert "damaged" not in Path("kept/log.txt").read_text()
    assert len(set(metrics_of(run))) == len(metrics_of(run))
