"""What every learner promises: any observation, unlike agents, exact resumes, and clear refusals."""

import probes
import pytest
from catalog import CLASSES, TYPICAL, imitates, learners, quick
from gymnasium import spaces
from harness import EXAMPLES, train, weights_of

import sparring
from sparring.learners import LEARNERS

SMALL = {"rollout": {"envs": 4, "length": 10}}


def options_for(name, env, **more):
    if imitates(name):
        sparring.record("random", "demos.npz", env=env, episodes=4)
    brief = {"replay_ratio": 2, "batch_size": 16, "updates": 2, "discriminator_updates": 2, "demos": "demos.npz"}
    return {"name": name, **quick(name, **brief | more)}


@learners(imitating=True, always=(*TYPICAL, "sac", "trpo", "impala", "gail"))
@pytest.mark.full_after(3)
def test_unlike_agents_train_and_resume_exactly(name):
    env = {"name": "mpe/simple_speaker_listener", "max_cycles": 7}
    # The replay wraps around before the checkpoint.
    learner = options_for(name, env, replay_size=64, curiosity=0.1, prioritized=name != "dqn", normalize_values=True)
    settings = SMALL | {"env": env, "learner": learner, "model": {"normalize": True}}
    half, whole = (train(settings, stop={"iterations": count}) for count in (2, 4))
    assert weights_of(half.strategy()) != weights_of(whole.strategy())
    assert weights_of(sparring.resume(half.path, stop={"iterations": 4}, quiet=True).strategy()) == weights_of(
        whole.strategy()
    )


@learners("memory", imitating=True, always=("qmix", "bc"))
@pytest.mark.parametrize("env", ["mpe/simple_reference", "openspiel/tiny_hanabi"])
def test_a_model_with_memory_resumes_exactly(name, env):
    settings = SMALL | {
        "env": env,
        "learner": options_for(name, env),
        "model": {"name": "gru", "hidden": [8], "window": 3},
    }
    half, whole = (train(settings, stop={"iterations": count}) for count in (2, 3))
    assert weights_of(sparring.resume(half.path, stop={"iterations": 3}, quiet=True).strategy()) == weights_of(
        whole.strategy()
    )


@learners(imitating=True, always=(*TYPICAL, "gail"))
@pytest.mark.full_after(2)
def test_it_trains_on_images_and_dicts_and_plays_no_masked_action(name):
    settings = SMALL | {"env": probes.Rich, "learner": options_for(name, probes.Rich)}
    with sparring.start(settings, stop={"iterations": 2}, runtime="inline", quiet=True) as run:
        first, second = (weights_of(progress.strategy()) for progress in run)
    assert first != second
    assert sparring.evaluate(run, env=probes.Rich, episodes=2)["lineups"][0]["length"]["mean"] == 5


class Orders(probes.Single):
    """One decision of two discrete parts and a real number. Each part is paid for on its own."""

    action_space = spaces.Dict(gears=spaces.MultiDiscrete([2, 3]), turn=spaces.Box(-2, 2, (1,)))

    def play(self, action):
        return float((action["gears"] == [1, 2]).sum() - abs(action["turn"][0] - 1)), True, False


@learners("compound", "continuous", always=("sac",))
def test_a_compound_action_is_learned(name):
    # Without a trust region, the mean keeps moving by more than the tolerance at the higher rate.
    rate = 0.003 if name in ("pg", "a2c", "vda2c") else 0.01
    learner = {"name": name, **quick(name, replay_ratio=4, entropy=0.02, lr=rate)}
    run = train(env=Orders, learner=learner, rollout={"length": 16}, stop={"steps": 6000})
    action = run.strategy().player().act(probes.ONE, greedy=True)
    assert [*action["gears"], *action["turn"]] == pytest.approx([1, 2, 1], abs=0.3)


@learners(always=("qmix", "maddpg"))
@pytest.mark.parametrize("symmetric", [False, True])
def test_it_responds_to_a_population_on_either_side_of_a_team_game(name, symmetric):
    env = {"name": f"{EXAMPLES}/hill.py:Hill"} if CLASSES[name].supports.continuous else {"name": Pairs}
    method = {"name": "psro", "response": {"steps": 80}, "games": 2, "symmetric": symmetric}
    run = train(SMALL, env=env, method=method, learner=options_for(name, env), stop={"iterations": 2})
    first, *_, last = (
        weights_of(run.strategy(info["name"]))[1] for info in run.snapshots() if info["origin"] == "learned"
    )
    assert first != last
    assert min(run.payoffs().shape[1:]) >= 3


class Pairs(probes.Parallel):
    """Two against two, and one of each team dies early. The side with the larger sum wins a step."""

    possible_agents, length = ("red_0", "red_1", "blue_0", "blue_1"), 4

    def present(self):
        return [agent for agent in super().present() if self.time < 2 or agent.endswith("1")]

    def pay(self, actions):
        lead = sum(action if agent[0] == "r" else -action for agent, action in actions.items())
        return {agent: float(lead if agent[0] == "r" else -lead) for agent in actions}


@pytest.mark.parametrize(("alias", "name"), LEARNERS.aliases.items())
def test_the_names_that_papers_use_are_aliases(alias, name):
    assert LEARNERS.choose({"name": alias.upper()}, "learner").name == name


def test_an_alias_keeps_a_recipes_options():
    with sparring.start("spread-ppo", learner="ippo", runtime="inline", quiet=True) as run:
        assert (run.config["learner"]["name"], run.config["learner"]["gamma"]) == ("ppo", 0.9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": probes.Aim, "learner": "qmix"}, r"needs discrete actions.*\n.*support it: .*facmac.*maddpg"),
        ({"env": probes.Aim, "learner": "coma"}, "needs discrete actions"),
        ({"env": Orders, "learner": "dqn"}, "needs discrete actions"),
        ({"env": probes.Noise, "learner": "dgn", "model": "gru"}, r"cannot use a model with memory.*\n.*r2d2"),
        ({"env": probes.Noise, "learner": "dgn", "model": "mlp"}, "needs model=graph"),
        ({"env": "openspiel/kuhn_poker", "learner": "vdn", "teams": "one"}, r"always cancel.*\n.*it: a2c.*dqn.*maddpg"),
        ({"env": probes.BiasedRps, "learner": "happo", "teams": "one"}, "rewards in team 'team' always cancel"),
        ({"env": Pairs, "learner": "qmix", "teams": "one"}, "always cancel"),
        ({"env": probes.Noise, "learner": {"name": "sac", "replay_size": 9}}, "need at least 264"),
        (
            {"env": probes.Rich, "learner": {"name": "masac", "replay_size": 1e10}},
            r"replay buffer of learner 'masac' needs [\d,.]+ GB",
        ),
        ({"env": probes.Noise, "learner": "bc"}, "needs 'learner.demos'"),
        ({"env": probes.Noise, "learner": {"name": "gail", "demos": "none.npz"}}, "none.npz' does not exist"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused_before_anything_is_written(settings, message, tmp_path):
    with pytest.raises(sparring.ConfigError, match=message):
        train(settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "model"), [("r2d2", "lstm"), ("dgn", "graph"), ("dqn", "mlp")])
def test_a_learner_brings_its_own_default_model(name, model):
    teams = {"red": {"learner": name}}
    for settings in ({"learner": name, "model.hidden": [8]}, {"teams": teams}):
        with sparring.start(settings, env=probes.Counting, runtime="inline", quiet=True) as run:
            assert run.strategy().policies["red"].networks[0].model_choice.name == model
