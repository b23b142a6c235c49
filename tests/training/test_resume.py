import shutil
from pathlib import Path

import probes
import pytest
from harness import PROBES, train, values_of, weights_of

import sparring

KUHN = {"env": "openspiel/kuhn_poker", "rollout": {"envs": 16, "length": 5}, "model": {"normalize": True}}


def resume(path, **settings):
    return sparring.resume(path, quiet=True, **settings)


@pytest.mark.parametrize(
    "learner", ["ppo", {"name": "dqn", "warmup": 10, "batch_size": 32, "replay_size": 200, "replay_ratio": 2}]
)
@pytest.mark.parametrize("method", ["joint", {"name": "psro", "response": {"steps": 400}}])
@pytest.mark.full_after(2)
def test_a_compiled_game_resumes_exactly(method, learner):
    whole = train(KUHN, method=method, learner=learner, stop={"steps": 3200})
    run = train(KUHN, method=method, learner=learner, stop={"steps": 100})
    for steps in (800, 1300, 3200):
        run = resume(run.path, stop={"steps": steps})
    assert weights_of(run.strategy()) == weights_of(whole.strategy())
    assert [run.summary[key] for key in ("steps", "episodes", "iterations", "nash_conv")] == [
        whole.summary[key] for key in ("steps", "episodes", "iterations", "nash_conv")
    ]


def test_a_python_environment_goes_on_with_new_episodes():
    first = train(env=probes.Noise, stop={"iterations": 1}, learner={"lr": 1e-30})
    second = resume(first.path, stop={"iterations": 2})
    assert (first.summary["steps"], second.summary["steps"]) == (1024, 2048)
    assert len(set(values_of(second, "return"))) == 2


def test_a_finished_run_says_so(capsys):
    run = train(KUHN, stop={"iterations": 1})
    assert sparring.resume(run.path).summary == run.summary
    assert "The run has finished" in capsys.readouterr().err


def test_resume_auto_starts_or_goes_on():
    first = train(KUHN, out="run", resume="auto", stop={"iterations": 1})
    second = train(KUHN, out="run", resume="auto", stop={"iterations": 3})
    assert (first.summary["iterations"], second.summary["iterations"]) == (1, 3)
    assert second.metrics["value"][: len(first.metrics["value"])] == first.metrics["value"]


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"learner": "dqn"},
        {"env": "openspiel/leduc_poker"},
        {"env.players": 3},
        {"rollout.envs": 2},
        {"teams": "one"},
    ],
)
def test_what_shapes_the_saved_state_cannot_change(change):
    run = train(KUHN, stop={"iterations": 1})
    with pytest.raises(sparring.ConfigError, match="once it has begun"):
        resume(run.path, stop={"iterations": 2}, **change)
    assert sparring.open(run.path).config == run.config
    assert resume(run.path, stop={"iterations": 2}, **{"teams.player_0.learner.lr": 0.5}).summary["iterations"] == 2


@pytest.mark.parametrize("part", ["numbers", "header", "population"])
@pytest.mark.full_after(1)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(part, capsys):
    settings = {"method": {"name": "psro", "response": {"steps": 160}}, "checkpoint": {"seconds": 0, "keep": 4}}
    whole = train(KUHN, **settings, stop={"iterations": 4})
    run = train(KUHN, **settings, stop={"iterations": 3})
    checkpoints = sorted((run.path / "checkpoints").glob("*.safetensors"))[1:]
    for path in [run.path / "population.safetensors"] if part == "population" else checkpoints:
        content = bytearray(path.read_bytes())
        content[content.index(b'"sparring"') + 1 if part == "header" else -100] ^= 1
        path.write_bytes(content)
    run = sparring.resume(run.path, stop={"iterations": 4})
    assert "Trying the checkpoint before it" in capsys.readouterr().err
    assert weights_of(sparring.load(run.path)) == weights_of(whole.strategy())
    assert {**run.metrics, "seconds": None} == {**whole.metrics, "seconds": None}


def test_the_users_file_is_kept_and_an_edit_is_pointed_out(capsys, monkeypatch):
    Path("game").mkdir()
    Path("game/limit.txt").write_text("3")
    Path("game/my_rules.py").write_text("from probes import Endless\n")
    Path("game/env.py").write_text(
        "import pathlib, my_rules\n"
        "def make(): return my_rules.Endless(int(pathlib.Path(my_rules.__file__).with_name('limit.txt').read_text()))\n"
    )
    run = train(env="game/env.py:make", stop={"iterations": 1})
    assert (run.path / "code/env.py").read_text() == Path("game/env.py").read_text()
    assert run.summary["returns"] == {"agent": 3}

    file = Path("game/env.py").absolute()
    monkeypatch.chdir(run.path)
    file.write_text("import probes\ndef make(): return probes.Endless(2)\n")
    assert sparring.resume(".", stop={"iterations": 2}).summary["returns"] == {"agent": 2}
    assert "was edited" in capsys.readouterr().err
    file.unlink()
    assert sparring.resume(".", stop={"iterations": 3}).summary["returns"] == {"agent": 2}, "the copy last trained with"
    assert "is gone" in capsys.readouterr().err


def test_an_object_with_no_name_is_passed_again():
    class Local(probes.Endless):
        pass

    run = train(env={"name": Local, "limit": 3}, stop={"iterations": 1})
    assert run.config["env"]["name"] == "<object Local>"
    with pytest.raises(sparring.ConfigError, match="Pass it again"):
        resume(run.path, stop={"iterations": 2})
    assert resume(run.path, env=Local, stop={"iterations": 2}).summary["returns"] == {"agent": 3}
    with pytest.raises(sparring.ConfigError, match="the environment has changed"):
        resume(run.path, env=lambda limit: probes.Aim(), stop={"iterations": 3})


def test_a_run_needs_nothing_of_the_runs_that_it_started_from(kuhn_run):
    shutil.copytree(kuhn_run.path, "earlier")
    method = {"name": "psro", "initial": ["earlier", f"{PROBES}:always_0"], "response": 50, "warm_start": None}
    run = train(env="openspiel/kuhn_poker", method=method, stop={"iterations": 1})
    shutil.rmtree("earlier")
    assert resume(run.path, stop={"iterations": 2}).summary["iterations"] == 2


def test_an_edited_config_is_held_to_the_same_rules():
    run = train(KUHN, stop={"iterations": 1})
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("envs: 16", "envs: 32"))
    with pytest.raises(sparring.ConfigError, match=r"'rollout\.envs' is 16 in this run"):
        resume(run.path, stop={"iterations": 2})


def test_an_environments_options_come_back_as_they_were_or_are_asked_for():
    def make(**options):
        received.append(options)
        return probes.Endless(2)

    received, options = [], {"table": {1: "a", "b.c": [2.5]}, "nothing": float("nan")}
    for iterations in (1, 2):
        run = train(env={"name": make, **options}, out="run", resume="auto", stop={"iterations": iterations})
    resume(run.path, env=make, stop={"iterations": 3})
    assert repr(received[-1]) == repr(received[0]) == repr(options)

    for data in ([probes.ONE], list(range(60_000))):
        run = train(env={"name": make, "data": data}, stop={"iterations": 1})
        with pytest.raises(sparring.ConfigError, match=r"'env\.data' .* Pass it again"):
            resume(run.path, env=make, stop={"iterations": 2})
        resume(run.path, env={"name": make, "data": data}, stop={"iterations": 2})
        assert received[-1]["data"] is data
