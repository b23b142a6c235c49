"""Networks act on a device as they do on the CPU, with one wait for each step of an environment on the host."""

import dataclasses

import numpy as np
import probes
import pytest
import torch
from device_play import assert_same, job_on, member, played, population, runner_for
from devices import STAND_IN, stand_in  # noqa: F401
from gymnasium import spaces
from harness import flattened, rollout_spec_of
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import sparring
from sparring.ops import devices, seeding, tensor_seeding
from sparring.policies.bot_policy import BotPolicy
from sparring.policies.device_stack import sort_into_blocks
from sparring.policies.lineups import Lineups
from sparring.policies.models import MODELS
from sparring.policies.network import Network
from sparring.policies.network_policy import NetworkPolicy
from sparring.references import Reference

pytestmark = pytest.mark.usefixtures("stand_in")


class Compound(probes.Noise):
    action_space = spaces.Dict(
        choices=spaces.MultiDiscrete([2, 4]),
        bounded=spaces.Box(2, 5, (2,)),
        unbounded=spaces.Box(-np.inf, np.inf, (1,)),
    )

    def play(self, action):
        return float(action["bounded"].sum()), self.time == 3, False


class Pointer(nn.Module):
    """A head that applies the mask, unless it is told to prefer the action that `Rich` forbids."""

    def __init__(self, features, action_space, cheats=False):
        super().__init__()
        self.out, self.cheats = nn.Linear(features, action_space.n), cheats

    def forward(self, features, observation, mask):
        logits = self.out(features).masked_fill(~mask, 1e9 if self.cheats else -1e9)
        return torch.distributions.Categorical(logits=logits, validate_args=False)


class Stranded(nn.Module):
    """It has a tensor that is neither a parameter nor a buffer, and so stays on the CPU."""

    def __init__(self, observation_space, hidden):
        super().__init__()
        self.scale, self.layer = torch.ones(observation_space.shape), nn.Linear(*observation_space.shape, *hidden)

    def forward(self, observation):
        return self.layer(observation * self.scale)


def plain_mlp(observation_space, hidden):
    return nn.Sequential(nn.Linear(*observation_space.shape, 6), nn.ReLU(), nn.Linear(6, *hidden), nn.Tanh())


def on_both(rollout_spec, policies, lineups, batches=2):
    results = []
    for device in (STAND_IN, "cpu"):
        with job_on(device):
            runner = runner_for(rollout_spec, policies, lineups)
            results.append([played(runner) for _ in range(batches)])
    return zip(*results, strict=True)


@given(st.integers(0, 2**64 - 1), st.integers(-2, 1000))
def test_tensors_draw_the_same_random_numbers(seed, index):
    seed = np.uint64(seed)
    stream = tensor_seeding.fold_in(torch.tensor(seed.view(np.int64)), index)
    assert stream.numpy().view(np.uint64) == seeding.fold_in(seed, index)
    assert tensor_seeding.to_uniform(stream) == seeding.uniform(seed, index)
    assert tensor_seeding.to_normal(stream).item() == pytest.approx(seeding.normal(seed, index))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=40), st.integers(0, 3))
def test_every_row_gets_a_place_in_a_block_of_its_member(members, absent):
    member = torch.tensor(members)
    playing = max(1, len(set(members) - {5}) + absent)
    blocks, rows = sort_into_blocks(member, 5, playing), (member < 5).nonzero()[:, 0]
    assert torch.equal(blocks.rows.flatten()[blocks.place[rows]], rows)
    assert torch.equal(blocks.member[blocks.place[rows] // blocks.rows.shape[1]], member[rows])
    assert len(blocks.member) <= 2 * playing
    assert blocks.rows.numel() <= 2 * len(members) + playing


CASES = {
    "two groups": ("mpe/simple_adversary", {}),
    "normalisers": ("mpe/simple_adversary", {"model": {"normalize": True, "activation": "relu"}}),
    "a network for each agent": ("mpe/simple_adversary", {"share": False}),
    "the user's MLP": ("mpe/simple_adversary", {"model": {"name": plain_mlp}}),
    "agent ids": ("mpe/simple_adversary", {"model": {"agent_id": True}}),
    "turns and masks": ("leduc", {"epsilon": 0.3}),
    "greedy": ("leduc", {"greedy": True, "epsilon": 0.3}),
    "memory over turns": ("leduc", {"model": {"name": "lstm"}, "size": 2}),
    "memory of agents that join": (probes.Joining, {"model": {"name": "gru"}, "size": 1}),
    "pictures": (probes.Rich, {"model": {"name": "cnn", "channels": [2]}, "size": 2}),
    "a residual network": (probes.Rich, {"model": {"name": "resnet", "blocks": 1, "channels": 2}, "size": 2}),
    "attention": ("mpe/simple_adversary", {"model": {"name": "graph", "layer_norm": True}, "size": 2}),
    "a greedy head": (probes.Rich, {"model": {"head": {"name": Pointer}}, "greedy": True, "size": 2}),
    "compound actions": (Compound, {}),
    "a squashed mean": (Compound, {"squash": 1, "greedy": True, "epsilon": 0.5}),
    "a squashed sample": (Compound, {"squash": 2, "epsilon": 0.2}),
    "a squashed greedy sample": (Compound, {"squash": 2, "greedy": True, "size": 1}),
}
QUICK = ("two groups", "normalisers", "greedy", "pictures", "memory of agents that join", "a squashed sample")


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[] if case in QUICK else pytest.mark.full) for case in CASES]
)
def test_a_population_acts_as_on_the_cpu(case):
    env, traits = CASES[case]
    rollout_spec = rollout_spec_of(flattened("leduc_poker")[0] if env == "leduc" else env, envs=7, length=3)
    for on_device, on_cpu in on_both(rollout_spec, *population(rollout_spec.teams, **traits)):
        assert_same(on_device, on_cpu)


def test_bots_and_tables_play_beside_networks():
    rollout_spec = rollout_spec_of(probes.Counting, envs=9, length=3)
    red, blue = rollout_spec.teams
    choice = dataclasses.replace(MODELS.choose({"name": "table"}, "model"), data=probes.ONE[None])
    table = NetworkPolicy(blue.seats, (Network((0,), blue.seats[0], choice, np.float32([0, 0.03, 0, 0])),))
    policies = {"network": member(red, 0), "bot": BotPolicy(blue.seats, Reference.of(probes.always_1)), "table": table}
    lineups = Lineups.independent([{"network": 1}, {"bot": 1, "table": 1}])
    for on_device, on_cpu in on_both(rollout_spec, policies, lineups):
        assert_same(on_device, on_cpu)


def test_an_opponent_that_works_only_on_the_cpu_acts_there():
    rollout_spec = rollout_spec_of("mpe/simple_tag", envs=3, length=2)
    hunters, prey = rollout_spec.teams
    policies = {"hunters": member(hunters, 0), "prey": member(prey, 1, {"name": Stranded})}
    for on_device, on_cpu in on_both(rollout_spec, policies, Lineups.of([list(policies)])):
        assert_same(on_device, on_cpu)


def test_a_step_waits_once_and_new_weights_stay_on_the_device(stand_in):  # noqa: F811
    rollout_spec = rollout_spec_of("mpe/simple_adversary", envs=7, length=3)
    policies, lineups = population(rollout_spec.teams)
    newest = member(rollout_spec.teams[1], 9, greedy=True, epsilon=0.1, version=1)
    expected = played(runner_for(rollout_spec, policies, lineups), {"agent/0": newest})
    with job_on(STAND_IN):
        network = dataclasses.replace(newest.networks[0], weights=devices.on_device(newest.networks[0].weights))
        runner, log = runner_for(rollout_spec, policies, lineups), stand_in
        waits, downloads = len(log.waits), len(log.downloads)
        assert_same(played(runner, {"agent/0": dataclasses.replace(newest, networks=(network,))}), expected)
    assert len(log.waits) - waits == 3
    # Each of 7 copies has 3 agents, with one action and one log-probability each.
    assert [size for size, _ in log.downloads[downloads:]] == [7 * 3 * 2] * 3


@pytest.mark.full
def test_a_users_head_samples_repeatably_and_must_keep_to_the_mask():
    rollout_spec = rollout_spec_of(probes.Rich, envs=7, length=3)
    policies, lineups = population(rollout_spec.teams, 2, model={"head": {"name": Pointer}})
    state = torch.get_rng_state()
    with job_on(STAND_IN):
        one, other = (played(runner_for(rollout_spec, policies, lineups)) for _ in range(2))
    assert_same(one, other, tolerance=0)
    assert set(one["action.0"][1:-1].ravel()) == {1, 2}
    assert torch.equal(torch.get_rng_state(), state)
    policies, lineups = population(rollout_spec.teams, 1, model={"head": {"name": Pointer, "cheats": True}})
    with job_on(STAND_IN), pytest.raises(sparring.EnvError, match="It must apply the mask"):
        played(runner_for(rollout_spec, policies, lineups))
