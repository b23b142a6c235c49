"""The loop, its limits, and the run folder."""

import csv
import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import probes
import pytest
from harness import train, values_of, weights_of

import sparring
from sparring.methods.joint import Joint


def test_the_folder_holds_what_the_manual_says(kuhn_run):
    with (kuhn_run.path / "metrics.csv").open(newline="") as file:
        assert next(csv.reader(file)) == [
            "steps",
            "episodes",
            "iteration",
            "seconds",
            "team",
            "member",
            "metric",
            "value",
        ]
    summary, opened = json.loads((kuhn_run.path / "summary.json").read_text()), sparring.open(kuhn_run.path)
    assert summary == kuhn_run.summary == opened.summary
    assert set(summary) == {
        *("steps", "episodes", "iterations", "seconds", "evaluation_steps", "evaluation_episodes"),
        *("dropped_episodes", "cut_episodes", "lost_workers"),
        *("returns", "nash_conv", "score", "best_by", "stopped_by"),
    }
    assert list(summary["returns"]) == ["player_0", "player_1"]
    assert opened.metrics == kuhn_run.metrics
    assert opened.config == kuhn_run.config
    assert "out" not in opened.config
    assert opened.config["seed"] == 0
    assert opened.versions["numpy"] == np.__version__
    assert opened.versions["sparring"] == sparring.__version__
    np.testing.assert_array_equal(opened.payoffs(), kuhn_run.payoffs())


def test_the_saved_config_repeats_the_run_and_another_seed_does_not(kuhn_run):
    assert weights_of(train(kuhn_run.path / "config.yaml").strategy()) == weights_of(kuhn_run.strategy())
    assert weights_of(train(kuhn_run.path / "config.yaml", seed=1).strategy()) != weights_of(kuhn_run.strategy())


def test_a_moved_folder_opens_and_resumes(kuhn_run):
    shutil.copytree(kuhn_run.path, "moved @ #1")
    assert sparring.exploit("moved @ #1")["nash_conv"] == pytest.approx(kuhn_run.summary["nash_conv"])
    assert sparring.resume("moved @ #1", stop={"iterations": 6}, quiet=True).payoffs().shape == (2, 13, 13)


@pytest.mark.parametrize("method", ["joint", "psro"])
@pytest.mark.parametrize(("limit", "value"), [("steps", 10_001), ("steps", 1), ("episodes", 5000)])
def test_a_limit_is_passed_by_less_than_a_batch(method, limit, value):
    run = train(env="openspiel/kuhn_poker", method=method, rollout={"envs": 10, "length": 10}, stop={limit: value})
    assert value <= run.summary[limit] < value + (100 if limit == "steps" else 50)
    assert run.summary["stopped_by"] == limit


def test_there_is_no_score_until_ten_episodes_have_ended():
    settings = {"env": {"name": probes.Endless, "limit": 4, "compile": False}, "rollout": {"envs": 1, "length": 4}}
    nine, ten = (train(settings, stop={"episodes": episodes}).summary for episodes in (9, 10))
    assert (nine["episodes"], nine["score"], nine["returns"]) == (9, None, {"agent": 4})
    assert (ten["episodes"], ten["score"]) == (10, 4)


def test_a_time_limit_ends_a_round_that_would_take_for_ever():
    run = train(env="openspiel/kuhn_poker", rollout={"batches": 10**9}, stop={"seconds": 0.3})
    assert run.summary["seconds"] >= 0.3
    assert run.summary["stopped_by"] == "seconds"


def test_a_score_ends_the_run_and_names_the_best_strategy():
    run = train("kuhn-psro", stop={"score": 0.3, "iterations": 50})
    *earlier, last = values_of(run, "nash_conv")
    assert min(earlier) > 0.3 >= last
    longer = sparring.resume(run.path, stop={"iterations": run.summary["iterations"] + 4}, quiet=True)
    assert sparring.exploit(f"{run.path}@best")["nash_conv"] == pytest.approx(min(values_of(longer, "nash_conv")))


def test_the_loop_in_the_users_hands():
    history = []
    with sparring.start(env=probes.Noise, runtime="inline", stop={"iterations": 9}, quiet=True) as run:
        for progress in run:
            history.append((progress.iteration, progress.steps, weights_of(run.strategy())))
            if progress.iteration == 2:
                run.set("learner.lr", 1e-30)
                run.save()
                assert sparring.open(run.path).config["learner"]["lr"] == 1e-30
                with pytest.raises(sparring.ConfigError, match=r"'model\.hidden' is \[64, 64\] in this run"):
                    run.set("model.hidden", [3])
                with pytest.raises(sparring.ConfigError, match="greater than 0"):
                    run.set("learner.lr", -1)
            if progress.iteration == 3:
                break
    assert [entry[:2] for entry in history] == [(1, 1024), (2, 2048), (3, 3072)]
    assert history[0][2] != history[1][2] == history[2][2]
    assert sparring.open(run.path).summary["iterations"] == 3


def test_a_callback_stops_the_run_by_returning_false():
    run = train("kuhn-psro", callback=lambda progress: len(progress.payoffs().members[0]) < 5)
    assert (run.summary["iterations"], run.summary["stopped_by"]) == (2, None)


def test_an_error_in_the_callback_loses_nothing():
    with pytest.raises(ZeroDivisionError):
        train("kuhn-psro", out="run", callback=lambda progress: 1 / (2 - progress.iteration))
    assert sparring.open("run").summary["iterations"] == 2


def test_checkpoints_follow_the_timer_and_old_ones_go():
    def saved(progress):
        on_disk.append(sparring.open(progress.path).summary["iterations"])
        time.sleep(0.01)

    for seconds, expected in ((0.001, [1, 2, 3, 4]), (1000, [0, 0, 0, 0])):
        on_disk = []
        run = train(
            env=probes.Noise, stop={"iterations": 4}, checkpoint={"seconds": seconds, "keep": 2}, callback=saved
        )
        assert on_disk == expected
        assert len(list((run.path / "checkpoints").glob("*.safetensors"))) == 2


def test_a_folder_that_is_taken_is_refused_and_left_alone(kuhn_run):
    with pytest.raises(sparring.ConfigError, match=r"already holds a run.*sparring resume"):
        train("kuhn-psro", out=kuhn_run.path)
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("precious")
    with pytest.raises(sparring.ConfigError, match=r"would overwrite its config\.yaml"):
        train("kuhn-psro", out="mine")
    assert [path.read_text() for path in Path("mine").iterdir()] == ["precious"]
    for function in (sparring.resume, sparring.open, sparring.load):
        with pytest.raises(sparring.ConfigError, match="is not a run folder"):
            function("mine")


def test_a_second_writer_is_refused():
    with (
        sparring.start("kuhn-psro", out="run", quiet=True),
        pytest.raises(sparring.ConfigError, match="another process"),
    ):
        sparring.resume("run")


def test_names_stay_text():
    teams = {"=1+1": {"agents": "red"}, 'a.b, "c"\n蓝': {"agents": "blue"}}
    run = train(env=probes.Parallel, teams=teams, method={"name": "psro", "response": 10}, stop={"iterations": 1})
    assert set(run.metrics["team"]) == {"", *teams}
    assert ",'=1+1," in (run.path / "metrics.csv").read_text()
    again = sparring.resume(run.path, env=probes.Parallel, stop={"iterations": 2}, quiet=True)
    assert again.payoffs().teams == tuple(teams)
    assert list(sparring.load(f"{run.path}#=1+1").teams) == ["=1+1"]


def test_a_later_format_is_refused_with_that_reason(kuhn_run):
    shutil.copytree(kuhn_run.path, "run")
    manifest = Path("run/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(sparring.ConfigError, match="format 99, which is newer"):
        sparring.open("run")


def test_sigterm_in_the_users_loop_saves():
    def loop():
        with sparring.start(env=probes.Noise, runtime="inline", out="run", quiet=True) as run:
            for _ in run:
                signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        loop()
    assert sparring.open("run").summary["iterations"] == 1
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_copy_that_is_made_at_the_start_is_not_made_again_after_the_first_round():
    class Copying(Joint):
        def start(self):
            super().start()
            self.context.roster.enlist("template", "agent")
            self.context.roster.copy("agent", "template")

    class Loading(Joint):
        def start(self):
            super().start()
            self.context.roster.enlist("template", "agent")
            self.context.roster.restart("agent", self.context.roster.policies["template"])

    # A second copy would reset the optimiser between the two rounds.
    copied, loaded = (
        train(env=probes.Noise, method=method, rollout={"batches": 1}, stop={"iterations": 2})
        for method in (Copying, Loading)
    )
    assert weights_of(copied.strategy()) == weights_of(loaded.strategy())


def test_a_method_from_outside_may_retune_a_learner():
    class Freezing(Joint):
        def commit(self, outcomes):
            self.context.roster.retune("agent", {"lr": 1e-30})
            return super().commit(outcomes)

    history = []
    train(
        env=probes.Noise, method=Freezing, stop={"iterations": 2}, callback=lambda now: history.append(now.strategy())
    )
    assert (
        weights_of(history[0])
        == weights_of(history[1])
        == weights_of(train(env=probes.Noise, stop={"iterations": 1}).strategy())
    )
