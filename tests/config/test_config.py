import json
import re
from pathlib import Path

import pytest

import sparring
from sparring.config import layers
from sparring.config.config import Config

NESTED = "env: openspiel/kuhn_poker\nlearner:\n  name: ppo\n  lr: 0.0003\nstop:\n  steps: 1000000\n"
AS_JSON = {"env": "openspiel/kuhn_poker", "learner": {"name": "ppo", "lr": 3e-4}, "stop": {"steps": 1e6}}


def from_file(content):
    Path("experiment.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return Config.of(layers.from_experiment("experiment.yaml"))


def with_arguments(recipe, *words):
    return Config.of(layers.merge(layers.from_experiment(recipe), layers.from_arguments(words)))


def key_settings(config):
    return config.env.name, config.learner, config.settings.stop


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + NESTED.encode(),
        NESTED.encode("utf-16"),
        NESTED.replace("\n", "\r\n"),
        NESTED.replace("0.0003", "3e-4").replace("1000000", "1e6"),
        NESTED.replace("1000000", "1_000_000"),
        NESTED.replace("ppo", "PPO"),
        "env: openspiel/kuhn_poker\nlearner.lr: 3e-4\nlearner: ppo\nstop.steps: 1e6 # enough\n",
        "---\nenv: openspiel/kuhn_poker\nlearner: {<<: {lr: 1, name: ppo}, lr: 3e-4}\nstop: {steps: 1e6}\nteams:\n",
        json.dumps(AS_JSON),
        json.dumps(AS_JSON, indent="\t"),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(content):
    assert key_settings(from_file(content)) == key_settings(from_file(NESTED))
    assert from_file(content).learner.options.lr == 3e-4


def test_the_three_spellings_agree():
    typed = with_arguments(None, "learner.lr=3e-4", "env=openspiel/kuhn_poker", "learner=ppo", "stop.steps=1_000_000")
    assert (
        key_settings(typed) == key_settings(Config.of(layers.from_mapping(AS_JSON))) == key_settings(from_file(NESTED))
    )


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NESTED + "env: x\n", 'line 7: repeats the key "env"'),
        (NESTED + "learner.lr: 1\n", "line 7: repeats the key 'learner.lr', from line 4"),
        (NESTED.replace("  lr", "\tlr"), "line 4: it has a tab"),
        ("env: [a\nseed: 1\n", "line 2"),
        ("- env\n", "should hold settings"),
        ("", "is empty"),
        (b"env: caf\x81\n", "is not a text file in UTF-8"),
        ("env: !!python/object/apply:os.getcwd []\n", "is not supported"),
        ("env: &a [*a]\n", "inside the value that it names"),
        pytest.param(BOMB, "more than 50,000 values", id="alias bomb"),
        pytest.param("env: " + "[" * 9999, "nested more than 24 deep", id="deep"),
        pytest.param("#" * 300_000, "larger than 256 kB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(content, message):
    with pytest.raises(sparring.ConfigError, match=f"'experiment.yaml'.*{re.escape(message)}"):
        from_file(content)


def test_another_component_drops_the_old_ones_options_and_the_same_keeps_them():
    recipe = with_arguments("leduc-psro").learner.options
    assert with_arguments("leduc-psro", "learner=PPO").learner.options == recipe
    assert with_arguments("leduc-psro", "learner=dqn").learner.options.gamma == 0.99 != recipe.gamma


def test_giving_one_limit_drops_the_recipes_others():
    assert with_arguments("leduc-psro", "stop.seconds=5").settings.stop.limits() == {"seconds": 5}
    assert with_arguments("leduc-psro", "method.response.steps=5").method.options.response.episodes is None


def test_a_team_inherits_the_options_of_the_same_learner_only():
    config = with_arguments(
        "kuhn-psro", "learner.lr=0.5", "teams.player_0.learner.epochs=9", "teams.player_1.learner=dqn"
    )
    assert (config.learner_of("player_0").options.lr, config.learner_of("player_0").options.epochs) == (0.5, 9)
    assert config.learner_of("player_1").options.lr == 5e-4


@pytest.mark.parametrize("text", ["007", "1e3", "a: b # c", "null", "[x", "数据 1", "=1+1"])
def test_a_folders_name_stays_text(text):
    assert with_arguments("kuhn-psro", f"out={text}").settings.out == text


def test_the_users_mapping_is_left_as_it_was():
    learner = {"name": "ppo"}
    layers.from_mapping({"learner": learner, "learner.lr": 1})
    assert learner == {"name": "ppo"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lerner=ppo", "unknown key 'lerner'. Did you mean 'learner'?"),
        ("learner.entrpy=1", "unknown key 'learner.entrpy'. Did you mean 'entropy'?"),
        ("method.response.episode=1", "unknown key 'method.response.episode'. Did you mean 'episodes'?"),
        ("stop.second=1", "unknown key 'stop.second'. Did you mean 'seconds'?"),
        ("teams.player_0.lerner=dqn", "unknown key 'teams.player_0.lerner'. Did you mean 'learner'?"),
        ("learner=pp0", "unknown learner 'pp0'. Did you mean 'ppo'?"),
        ("method=pso", "unknown method 'pso'. Did you mean 'psro'?"),
        ("method.solver=nsh", "unknown solver 'nsh'. Did you mean 'nash'?"),
        ("method.solver=mine", "uniform. Name your own as file.py:function."),
        ("method.solver=3", "'method.solver' is 3"),
        ("runtime=inlin", "Did you mean 'inline'?"),
        ("model.activation=rleu", "Did you mean 'relu'?"),
        ("env=openspiel/leduc_pokr", "Did you mean 'leduc_poker'?"),
        ("env=opnspiel/leduc_poker", "Did you mean 'openspiel'?"),
        ("env=leduc_poker", "Did you mean 'openspiel/leduc_poker'?"),
        ("env=gymnasium/CartPol-v1", "Did you mean 'CartPole-v1'?"),
        ("env=pettingzoo/mpe/simple_sprad", "Did you mean 'mpe/simple_spread-v4'?"),
        ("env.player=3", "unknown key 'env.player' for 'openspiel/kuhn_poker'. Did you mean 'players'?"),
        ("env.players=many", "'env.players' is 'many', but should be a whole number"),
        ("env.players=1", "OpenSpiel cannot load env 'kuhn_poker'"),
        (
            "env=gymnasium/Pendulum-v1 method=joint env.gg=1",
            "unknown key 'env.gg' for 'gymnasium/Pendulum-v1'. Did you mean 'g'?",
        ),
        ("env=openspiel/cribbage", "no tensor for a network to observe"),
        ("env=absent.py:Env", "absent.py' does not exist"),
        ("env=absent.module:Env", "module 'absent.module' cannot be found"),
        ("env=probes:Endles", "Did you mean 'Endless'?"),
        ("env=probes:ONE", "should be a class or a function"),
        ("learner.lr=fast", "'learner.lr' is 'fast', but should be a valid number"),
        ("learner.lr=true", "'learner.lr' is True, but cannot be true or false"),
        ("learner.lr=.nan", "should be a finite number"),
        ("learner.lr=-1", "'learner.lr' is -1, but should be greater than 0"),
        ("learner.gamma=1.5", "should be less than or equal to 1"),
        ("learner.epochs=1.5", "'learner.epochs' is 1.5, but should be a valid integer"),
        ("model.hidden=[64,0]", "'model.hidden' is 0"),
        ("stop=5", "'stop' is 5, but should be a mapping"),
        ("method=joint method.solver=nash", "unknown key 'method.solver'. Choices: symmetric."),
        ("method.solver=null", "'method.solver' is None"),
        ("method.initial=null", "None is not a strategy"),
        ("method.symmetric=true method.initial.player_1=random", "there is one population"),
        ("env=pettingzoo/mpe/simple_spread env.N=20 teams=each", "too many to fill"),
        ("learner=dqn learner.replay_size=1e12", "Lower learner.replay_size"),
        ("out=~nobody_at_all/run", "cannot be used"),
        pytest.param(f"out={'x' * 300}", "File name too long", id="long name"),
        ("seed=-1", "'seed' is -1"),
        ("seed", "'seed' should be key=value"),
        ("rollout.envs=1000000 rollout.length=1000000", "GB, but this machine has"),
        ("teams=ech", "Did you mean 'each'?"),
        ("teams.player0.share=true", "unknown team 'player0'. Did you mean 'player_0'?"),
        ("teams.a.agents=plyer_*", "no agent matches 'plyer_*'"),
        ("teams.a.agents=* teams.b.agents=player_1", "agent 'player_1' is in two teams"),
        ("teams.player_0.learner=none", "needs a policy"),
        ("method.initial=nowhere", "'nowhere' does not exist"),
        ("score.team=player_9", "Did you mean 'player_"),
        ("resume=auto out=", "'out' is ''"),
        ("resume=auto", "resume=auto needs `out`"),
        (
            "env=gymnasium/Pendulum-v1 learner=dqn",
            "needs discrete actions, but team 'agent' acts in Box(1,).\nLearners that support it: a2c, appo, bc,",
        ),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(words, message):
    with pytest.raises(sparring.ConfigError, match=re.escape(message)):
        sparring.start(layers.merge(layers.from_experiment("kuhn-psro"), layers.from_arguments(words.split())))
    assert not list(Path().iterdir())


def test_every_recipe_is_valid_and_every_option_has_help():
    assert {"kuhn-psro", "leduc-psro", "cartpole-ppo"} <= {recipe["name"] for recipe in sparring.list()["recipes"]}
    for recipe in sparring.list("recipes")["recipes"]:
        assert with_arguments(recipe["name"]).settings.stop.limits()
    for kind in ("learners", "methods", "models", "runtimes", "settings"):
        assert all(option["help"] for entry in sparring.list(kind)[kind] for option in entry["options"].values())
