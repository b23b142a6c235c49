"""Every learner, through the probes that concern learning."""

import collections
import dataclasses

import numpy as np
import probes
import pytest
import torch
from gymnasium import spaces
from harness import arena_of, new_policy, seated, train, trained, values_of

import sparring
from sparring.experience.decisions import decisions
from sparring.learners import LEARNERS
from sparring.learners.contract import Experience
from sparring.learners.dqn import q_targets
from sparring.ops.distributions import log_prob_and_entropy
from sparring.policies.torch_view import TorchView

QUICK = {
    "ppo": {"lr": 0.01},
    "mappo": {"lr": 0.01},
    "dqn": {"lr": 0.01, "warmup": 0, "target_every": 10, "batch_size": 64, "replay_ratio": 8, "epsilon_end": 1},
}
every_learner = pytest.mark.parametrize("name", list(LEARNERS.entries))


def value(learner, observation, seat=None):
    """What the learner thinks an observation is worth."""
    trainer = learner.trainers[0]
    rows = trainer.network.rows(np.array(observation, np.float32).reshape(1, -1), seat=seat)
    if hasattr(trainer, "critic"):
        # A critic is asked about the first moment in a fresh game at which that observation is made.
        arena = dataclasses.replace(learner.arena, envs=1, length=8)
        batch = Experience(seated(arena).collect({})[0], arena.teams[0].name, arena.teams[:1]).decisions(
            trainer.network, learner.supports.state
        )
        matches = (batch.rows.observations == rows.observations).all(axis=1) & (seat is None or batch.rows.seat == seat)
        return trainer.losses.values(batch, trainer.critic.rows(batch), trainer.network.scaling())[matches.argmax()]
    return trainer.network.outputs(rows)[0].max()


def outputs(network, *observations):
    return network.outputs(network.rows(np.array(observations, np.float32)[:, None]))[0]


@every_learner
@pytest.mark.parametrize("limit", [{"limit": 5}, {"time_limit": 5}])
def test_a_time_limit_is_not_an_ending(name, limit):
    learner = trained(arena_of(probes.Endless, envs=8, length=10, **limit), name, 60, gamma=0.9, **QUICK[name])
    assert value(learner, 1) == pytest.approx(10, abs=0.3)


@every_learner
def test_rewards_that_come_out_of_turn_are_learned(name):
    source = probes.ScriptedSource([("a", {}), ("b", {"a": 1}), ("b", {"a": 1}), ("b", {"a": 1, "b": -3})])
    learner = trained(arena_of(source, envs=32, length=3), name, 80, gamma=0.5, **QUICK[name])
    assert value(learner, 0) == pytest.approx(3, abs=0.1)


@every_learner
def test_the_winner_and_the_loser_of_a_turn_based_game_both_learn_their_result(name):
    for script, worth in (([("a", {"a": 1, "b": -1})], 1), ([("a", {}), ("b", {"a": -1, "b": 1})], -1)):
        learner = trained(arena_of(probes.ScriptedSource(script), envs=32, length=2), name, 40, **QUICK[name])
        assert value(learner, 0) == pytest.approx(worth, abs=0.1)


@every_learner
@pytest.mark.parametrize(("env", "worths"), [(probes.Dying, {0: 2, 1: 5}), (probes.Joining, {0: 5, 1: 2})])
def test_agents_that_die_or_join_learn_their_own_returns(name, env, worths):
    class Clocked(env):
        """An agent sees its number, and the steps that it has played."""

        def observation_space(self, agent):
            return spaces.Discrete(18)

        def reset(self, seed=None, options=None):
            self.played = collections.Counter()
            return self.show(super().reset()[0]), {}

        def step(self, actions):
            self.played.update(list(actions))
            observations, *rest = super().step(actions)
            return self.show(observations), *rest

        def show(self, agents):
            return {agent: 6 * int(agent[-1]) + self.played[agent] for agent in agents}

    learner = trained(arena_of(Clocked, envs=8, length=7), name, 60, gamma=1, **QUICK[name])
    assert {agent: value(learner, np.eye(18)[6 * agent]) for agent in worths} == pytest.approx(worths, abs=0.25)


@every_learner
def test_each_agents_value_is_that_of_its_own_reward(name):
    class Unequal(probes.Roles):
        def pay(self, actions):
            return {"agent_0": 0, "agent_1": 1}

    learner = trained(arena_of(Unequal, envs=16, length=4), name, 30, model={"agent_id": True}, **QUICK[name])
    assert [value(learner, 1, seat) for seat in (0, 1)] == pytest.approx([0, 1], abs=0.1)


@every_learner
@pytest.mark.parametrize("model", ["mlp", "gru", "lstm", "transformer"])
def test_a_cue_is_remembered_by_the_models_that_have_memory(name, model):
    settings = {"learner": {"name": name, **QUICK[name], "lr": 0.005}, "model": {"name": model, "hidden": [16]}}
    # Episodes of four steps straddle batches of length 7.
    run = train(settings, env=probes.Cue, rollout={"envs": 32, "length": 7, "shards": 1}, stop={"iterations": 30})
    score = sparring.evaluate(run, episodes=400, greedy=True)["lineups"][0]["returns"]["agent"]["mean"]
    assert score == (pytest.approx(0.5, abs=0.08) if model == "mlp" else 1)


@every_learner
def test_masks_are_honoured_and_the_best_legal_action_is_learned(name):
    run = train(env=probes.Masked, learner={"name": name, **QUICK[name]}, stop={"steps": 5000})
    probabilities = run.strategy().player().probabilities(probes.Masked().observe())
    assert probabilities[0] == 0
    assert probabilities[1] > 0.9


@every_learner
def test_a_snapshot_acts_as_before_when_training_goes_on(name):
    settings = {"env": probes.Noise, "learner": name, "model": {"normalize": True}, "stop": {"iterations": 3}}
    with sparring.start(settings, runtime="inline", quiet=True) as run:
        rounds = iter(run)
        snapshot = next(rounds).strategy()
        before = outputs(snapshot.policies["agent"].networks[0], 1)
        list(rounds)
    np.testing.assert_array_equal(outputs(snapshot.policies["agent"].networks[0], 1), before)
    now = run.strategy().policies["agent"].networks[0]
    assert (outputs(now, 1) != before).any()
    np.testing.assert_allclose(now.statistics[:, 0], [3072, 5, 4], rtol=0.08)


@every_learner
def test_a_restart_takes_the_weights_and_a_fresh_schedule(name):
    arena = arena_of(probes.Noise)
    learner, other = trained(arena, name, 3, **QUICK[name]), new_policy(arena.teams[0], name, seed=5)
    learner.restart(other)
    np.testing.assert_array_equal(learner.policy.networks[0].weights, other.networks[0].weights)
    assert learner.steps == 0
    learner.learn(Experience(seated(learner.arena).collect({})[0], "agent", arena.teams))
    assert (learner.policy.networks[0].weights != other.networks[0].weights).any()


@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("model", [{}, {"name": "gru"}], ids=str)
def test_only_a_central_critic_knows_what_another_agent_sees(has_state, model):
    class Secret(probes.Roles):
        """Both earn a number that only the second sees."""

        def reset(self, seed=None, options=None):
            self.rng = self.rng if seed is None else np.random.default_rng(seed)
            self.secret = self.rng.normal(size=1).astype(np.float32)
            return super().reset()[0] | {"agent_1": self.secret * (not has_state) + 9}, {}

        def state(self):
            return self.secret if has_state else None

        def pay(self, actions):
            return {"agent_0": self.secret[0], "agent_1": 0}

    runs = (
        train(
            env=Secret, learner={"name": name, "lr": 0.01}, model=model, rollout={"length": 16}, stop={"iterations": 8}
        )
        for name in ("ppo", "mappo")
    )
    alone, central = (values_of(run, "value_loss")[-1] for run in runs)
    assert central < 0.02 < 0.15 < alone


def test_the_target_leaves_out_illegal_actions():
    q = torch.tensor([[100.0, 1.0]])
    assert q_targets(torch.zeros(1), torch.tensor([0.9]), q, q, torch.tensor([[False, True]])).item() == pytest.approx(
        0.9
    )


def test_a_double_target_chooses_with_one_network_and_values_with_the_other():
    choosing, valuing = torch.tensor([[1.0, 0.0]]), torch.tensor([[2.0, 7.0]])
    assert q_targets(torch.ones(1), torch.ones(1), choosing, valuing, torch.ones(1, 2, dtype=bool)).item() == 3


def test_dqn_does_not_bootstrap_from_an_illegal_action():
    learner = trained(arena_of(probes.Trap, envs=16, length=8), "dqn", 150, gamma=0.9, n_step=1, **QUICK["dqn"])
    first, second = outputs(learner.policy.networks[0], 0, 1)
    assert second[0] > 50
    assert first[0] == pytest.approx(0.9, abs=3)


def test_epsilon_greedy_explores_among_legal_actions():
    arena = arena_of(probes.Masked, envs=100, length=100)
    policy = dataclasses.replace(new_policy(arena.teams[0], "dqn"), epsilon=0.2)
    policy.networks[0].weights[-3:] = 9, 5, 1
    found, _ = policy.distribution(0, np.ones((1, 4), np.float32), np.array([[False, True, True]]))
    np.testing.assert_allclose(found, [[0, 0.9, 0.1]], atol=1e-6)
    actions = decisions(seated(arena, {"agent": policy}).collect({})[0], "agent", [0]).action[:, 0]
    np.testing.assert_allclose(np.bincount(actions.astype(int)) / len(actions), [0, 0.9, 0.1], atol=0.01)


@pytest.mark.parametrize("env", [probes.Aim, probes.Masked, "openspiel/leduc_poker"])
def test_the_recorded_log_probability_is_the_one_that_the_loss_computes(env):
    arena = arena_of(env, envs=16)
    policies = {team.name: new_policy(team, spread=0.2) for team in arena.teams}
    name, network = arena.teams[0].name, policies[arena.teams[0].name].networks[0]
    batch, codec = decisions(seated(arena, policies).collect({})[0], name, [0]), network.spaces.actions
    view = TorchView(network.model, network.weights)
    logits = view.outputs(batch.rows, batch.seen, batch.seen, network.scaling())
    taken = torch.from_numpy(batch.rows.masks[batch.seen]), torch.from_numpy(codec.standardize(batch.action))
    log_prob, _ = log_prob_and_entropy(codec.head.edges, logits, view.tail, *taken)
    np.testing.assert_allclose(batch.log_prob, log_prob.detach(), atol=1e-4)


def test_continuous_actions_stay_in_bounds_and_find_the_optimum():
    run = train(env=probes.Aim, learner={"lr": 0.01}, stop={"steps": 15_000})
    assert run.strategy().player().act(probes.ONE, greedy=True) == pytest.approx([2.8], abs=0.05)


@pytest.mark.parametrize(("name", "steps"), [("ppo", 40_000), ("dqn", 30_000)])
def test_the_defaults_learn_cartpole(name, steps):
    run = train(env="gymnasium/CartPole-v1", learner=name, stop={"steps": steps})
    assert max(values_of(run, "return")) > 100


def test_a_loss_that_is_not_finite_stops_the_run_and_leaves_its_checkpoint():
    class Huge(probes.Endless):
        def play(self, action):
            return 3e38, False, False

    with pytest.raises(sparring.Error, match=r"the \w+ of learner 'agent' became"), np.errstate(all="ignore"):
        train(env=Huge, out="run")
    assert np.isfinite(sparring.load("run").player().probabilities(probes.ONE)).all()


def test_a_last_update_that_diverges_is_not_saved():
    with pytest.raises(sparring.Error, match="the size of the weights of learner 'agent' became inf"):
        train(env=probes.Noise, learner={"lr": 1e38, "epochs": 1, "minibatches": 1}, stop={"iterations": 1})
