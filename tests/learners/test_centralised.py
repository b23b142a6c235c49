"""The learners whose policy reads the observations of a whole team: mat and commnet."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import probes
import pytest
import torch
from gymnasium import spaces
from harness import EXAMPLES, new_policy, rollout_spec_of, seated, train

import sparring
from sparring.experience.team_decisions import TeamView
from sparring.learners.modules.team_log_probs import TeamLogProbs
from sparring.learners.modules.trainable_net import WeightMode, policy_net

DOORS, DUOS = f"{EXAMPLES}/doors.py:Doors", f"{EXAMPLES}/duos.py:Duos"
SMALL = {"rollout": {"envs": 16, "length": 8}}
both = pytest.mark.parametrize("name", ["mat", "commnet"])


@pytest.fixture(scope="module")
def doors_runs(tmp_path_factory):
    def run(name):
        return train(SMALL, env=DOORS, learner=name, stop={"steps": 2000}, out=tmp_path_factory.mktemp(name))

    return {name: run(name) for name in ("mat", "commnet", "mappo")}


def mean_return(strategy, **options):
    (team,) = sparring.evaluate(strategy, trust=True, episodes=500, **options)["lineups"][0]["returns"].values()
    return team["mean"]


def test_only_a_centralised_team_can_act_on_what_another_agent_sees(doors_runs):
    returns = {name: mean_return(run, greedy=True) for name, run in doors_runs.items()}
    assert returns["mat"] == returns["commnet"] == 1
    assert returns["mappo"] == pytest.approx(0.2, abs=0.06)


def test_results_say_that_it_is_centralised(doors_runs):
    assert [run.summary.get("centralised") for run in doors_runs.values()] == [True, True, None]
    result = sparring.evaluate(*(run.path for run in doors_runs.values()), trust=True, episodes=2)
    assert result["centralised"] == [str(doors_runs[name].path) for name in ("mat", "commnet")]
    assert "is centralised" in result["notes"][0]


def test_a_file_of_ratings_says_that_it_is_centralised():
    train(SMALL, env=DUOS, learner="commnet", stop={"steps": 128}, out="talks")
    sparring.evaluate("talks", "random", trust=True, episodes=4, csv="ratings.csv")
    with Path("ratings.csv").open(newline="", encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["talks (centralised)", "random"]


@both
def test_it_is_exported_served_and_watched_as_a_team(doors_runs, name):
    sparring.export(doors_runs[name].path, "team.safetensors")
    team = sparring.load("team.safetensors").team(seed=0)
    assert [team.act({"scout": door, "runner": 0}, greedy=True)["runner"] for door in range(5)] == [*range(5)]
    with sparring.serve("team.safetensors+greedy", port=0) as server:
        assert sparring.client.drive(DOORS, server.url, episodes=10) == [{"scout": 1, "runner": 1}] * 10
    watched = sparring.watch("team.safetensors", episodes=5, greedy=True, trust=True)
    assert [episode["returns"]["team"] for episode in watched["episodes"]] == [1] * 5


def test_the_mark_follows_the_policies_that_play():
    brief = SMALL | {"env": DOORS, "stop": {"iterations": 1}}
    assert "centralised" not in train(brief, learner="commnet", model={"rounds": 1}, teams="each").summary
    rival = train(brief, env=DUOS, learner="mat", model={"layers": 2})
    run = train(brief, env=DUOS, teams={"blue": {"learner": "none", "policy": rival}})
    assert run.summary["centralised"]
    assert "cross_play" in sparring.evaluate(run, run, teams={"blue": rival}, cross_play=True, episodes=2)


def test_temperature_flattens_it(doors_runs):
    assert mean_return(f"{doors_runs['mat'].path}+temperature=1000") == pytest.approx(0.2, abs=0.06)


def test_one_seat_alone_is_refused(doors_runs):
    path = doors_runs["mat"].path
    strategy = sparring.load(path)
    for ask in (
        lambda: strategy.player("runner"),
        lambda: strategy.players("runner"),
        lambda: strategy.team("runner"),
        lambda: sparring.load(f"{path}#runner"),
        lambda: sparring.export(path, "runner.onnx", agent="runner"),
        lambda: sparring.evaluate(path, "random", cross_play=True, trust=True),
        lambda: sparring.evaluate(path, teams={"scout": "random"}, trust=True),
    ):
        with pytest.raises(sparring.ConfigError, match="is centralised"):
            ask()


class Mixed(probes.Parallel):
    """The seats' spaces alternate, actions are compound, and the second agent dies after one step of three."""

    possible_agents, length = ("agent_0", "agent_1", "agent_2"), 3

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (2 + (agent == "agent_1"),))

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "agent_1" else spaces.Tuple([spaces.Box(0, 4, (2,)), spaces.Discrete(2)])

    def present(self):
        return [agent for agent in super().present() if self.time == 0 or agent != "agent_1"]

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        return self.show(super().reset()[0]), {}

    def step(self, actions):
        observations, *rest = super().step(actions)
        return self.show(observations), *rest

    def show(self, agents):
        return {agent: self.rng.uniform(-1, 1, self.observation_space(agent).shape) for agent in agents}


def noisy(name, **model):
    rollout_spec = rollout_spec_of(Mixed, envs=8, length=5)
    return rollout_spec, new_policy(rollout_spec.teams[0], name, spread=0.2, hidden=[8], **{"name": name} | model)


@pytest.mark.parametrize(("name", "model"), [("mat", {"layers": 2, "heads": 2}), ("commnet", {})])
def test_learning_gives_each_action_the_probability_that_it_was_played_with(name, model):
    rollout_spec, policy = noisy(name, **model)
    (team,) = rollout_spec.teams
    rollout = seated(rollout_spec, {team.name: policy}, joint_teams=[team])
    for _ in range(2):
        batch = TeamView(rollout_spec.source.spec, [team], central=False).decisions(rollout.collect({})[0], team.name)
        scorer, indices = TeamLogProbs(policy_net(policy.networks[0], True), batch), np.arange(len(batch))
        log_prob, _ = scorer.log_prob_and_entropy(WeightMode.DETACHED, indices)
        assert 2 * len(batch) < len(log_prob) < 3 * len(batch)
        np.testing.assert_allclose(log_prob, scorer.by_action(batch.log_prob, indices), atol=1e-4)


@both
def test_nothing_is_heard_from_an_absent_agent_and_only_mat_knows_the_earlier_choices(name):
    _, policy = noisy(name)
    (network,), layout, rng = policy.networks, policy.layout, np.random.default_rng(0)
    inputs = rng.normal(size=(1, network.spaces.observations.size)).astype(np.float32)
    actions = rng.normal(size=(1, network.spaces.actions.outputs)).astype(np.float32)

    def changed_seats(present, observation=None, action=None):
        new_inputs, new_actions = inputs.copy(), actions.copy()
        new_inputs[:, slice(0) if observation is None else layout.observations[observation]] += 1
        new_actions[:, slice(0) if action is None else layout.outputs[action]] += 1
        before, after = (
            network.view().module(torch.tensor(rows), None, torch.tensor(np.hstack([[present], taken])).float())[0]
            for rows, taken in ((inputs, actions), (new_inputs, new_actions))
        )
        return [seat for seat, span in enumerate(layout.outputs) if not before[:, span].allclose(after[:, span])]

    assert changed_seats([1, 1, 1], observation=1) == [0, 1, 2]
    assert changed_seats([1, 0, 1], observation=1) == [1]
    assert changed_seats([1, 1, 1], action=1) == ([2] if name == "mat" else [])
    assert changed_seats([1, 0, 1], action=1) == []


@pytest.mark.full
def test_onnx_plays_as_the_team_does():
    _, policy = noisy("mat", normalize=True)
    strategy = sparring.load("random", env=Mixed)
    strategy = sparring.Strategy(strategy.teams, strategy.lineups, dict.fromkeys(strategy.policies, policy), {})
    manifest = sparring.export(strategy, "team.onnx")
    assert manifest["centralised"]
    assert [(part["key"], part["first"]) for part in manifest["action"]][1:3] == [("[0][1]", 0), ("[1]", 3)]
    rng, present = np.random.default_rng(0), np.array([[1, 1, 1], [1, 0, 1]] * 4, bool)
    observations = [rng.uniform(-1, 1, (8, seat.observations.size)).astype(np.float32) for seat in policy.seats]
    masks = [np.ones((8, seat.actions.mask_size), bool) for seat in policy.seats]
    expected, _ = policy.made_greedy().decide(observations, masks, present, np.zeros((8, 3), np.uint64))
    inputs = {"observation": np.hstack(observations), "legal": np.hstack(masks), "present": present}
    session = onnxruntime.InferenceSession("team.onnx")
    action, sampled = session.run(["action", "sampled_action"], {k: v.astype(np.float32) for k, v in inputs.items()})
    for seat, span in enumerate(policy.layout.actions):
        wanted = policy.seats[seat].actions.clip(expected[seat])
        np.testing.assert_allclose(action[present[:, seat], span], wanted[present[:, seat]], atol=1e-4)
    assert not np.allclose(sampled, action)


@pytest.mark.full
def test_a_mixture_of_teams_is_exported_to_onnx_and_exploited():
    method = {"name": "fsp", "response": {"steps": 256}}
    run = train(SMALL, env=DUOS, method=method, learner="commnet", stop={"iterations": 1})
    sparring.export(run.path, "teams.onnx")
    session = onnxruntime.InferenceSession("teams.onnx")
    manifest = json.loads(session.get_modelmeta().custom_metadata_map["sparring"])
    assert [(len(team["seats"]), len(team["members"])) for team in manifest["agents"]] == [(2, 2), (2, 2)]
    inputs = {name: np.ones((400, shape[1]), np.float32) for name, shape in manifest["inputs"].items() if shape != [1]}
    (uniform,) = session.run(["sampled_action"], inputs | {"agent": np.array([1]), "member": np.array([0])})
    counts = np.unique(uniform[:, 0], return_counts=True)[1]
    assert counts.min() > 0.6 * counts.max()
    found = sparring.exploit(run.path, trust=True, stop={"steps": 256}, episodes=8, runtime="inline", quiet=True)
    assert not found["exact"]
    assert "is centralised" in found["notes"][0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "openspiel/tiny_hanabi", "learner": "mat"}, "the agents take turns"),
        ({"env": DOORS, "learner": "commnet", "model": "gru"}, "needs a centralised model"),
        ({"env": DOORS, "learner": "commnet", "model": "mat"}, "needs model=commnet"),
        ({"env": DOORS, "learner": "mat", "model": {"heads": 3}}, "should divide its width"),
        ({"env": DOORS, "learner": "mappo", "model": "mat"}, r"centralised model 'mat'.\n.*it: commnet, mat\."),
        ({"env": DOORS, "learner": {"name": "mat", "anchor": "random"}}, "cannot have one"),
        ({"env": DOORS, "learner": {"name": "mat", "share_encoder": True}}, "one critic for the whole team"),
        ({"env": DUOS, "learner": "mat", "score": {"metric": "nash_conv"}}, "a policy is centralised"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(sparring.ConfigError, match=message):
        train(settings)


def test_its_weights_start_only_the_same_kind_of_team(doors_runs):
    start = {"env": DOORS, "stop": {"iterations": 1}, "teams": {"team": {"policy": doors_runs["mat"].path}}}
    assert mean_return(train(start, learner="mat", trust=True), greedy=True) == 1
    with pytest.raises(sparring.ConfigError, match="fit only the same model"):
        train(start, learner="ppo", model="mlp", trust=True)
