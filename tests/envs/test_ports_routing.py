"""Packet routing: its network, rules, observations, metrics and bot."""

import numpy as np
import pytest
from conformance import conforms
from harness import train
from scipy.sparse.csgraph import connected_components

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.compiled.routing import observations, rules
from sparring.envs.compiled.routing.network import ROUTERS, network
from sparring.envs.contract import Frame
from sparring.envs.suites.routing import shortest_path
from sparring.ops.seeding import seeds_of

NETWORK = network()


class Traffic:
    """One copy, which starts with the given packets. Each is a router, a destination and a size."""

    def __init__(self, *packets, time_limit=None, **options):
        factory = open_env("routing/packets", {"packets": len(packets), **options}).source
        self.env, self.frame = factory.make(range(1), time_limit), Frame.allocate(factory.spec, (1,))
        self._codec = factory.spec.groups[0].spaces.observations
        self.env.reset(seeds_of(0, range(1)), self.frame)
        state = self.env.save()
        state["world"][0][:, [rules.ROUTER, rules.DESTINATION, rules.SIZE]] = packets
        self.env.restore(state)

    def observation(self, agent):
        return self._codec.decode(self.frame.observation[0][0, agent])

    def can_move(self):
        return self.frame.mask[0][0, :, 1:].all(axis=1).tolist()

    def step(self, *actions):
        self.frame.clear_events()
        self.env.step([np.array(actions, np.float32).reshape(1, -1, 1)], self.frame)
        return self.frame.reward[0].astype(float).round(3).tolist()


def hop(router, to):
    return 1 + NETWORK.adjacent[router].tolist().index(to)


def test_the_network_is_connected_and_each_router_has_three_neighbours():
    linked = np.zeros((ROUTERS, ROUTERS), bool)
    linked[np.arange(ROUTERS)[:, None], NETWORK.adjacent] = True
    assert (linked == linked.T).all()
    assert linked.sum(axis=1).tolist() == [3] * 20
    assert connected_components(linked)[0] == 1
    assert np.bincount(NETWORK.lengths).tolist() == [0, 11, 12, 5, 1, 1]
    assert NETWORK.lengths.max() == observations.LONGEST


def test_a_link_holds_what_fits_in_both_directions_for_its_length():
    """The link between routers 1 and 2 has a length of 3."""
    traffic, there, back = Traffic((1, 19, 0.6), (2, 0, 0.5), (2, 0, 0.3)), hop(1, 2), hop(2, 1)
    assert traffic.step(there, back, back) == [0, -0.2, 0]
    assert traffic.observation(1)["packet"][observations.LOADS + back - 1] == pytest.approx(0.9)
    for _ in range(2):
        assert traffic.step(0, back, 0) == [0, -0.2, 0]
        assert traffic.can_move() == [False, True, False]
    assert traffic.step(0, back, 0) == [0, 0, 0]
    assert traffic.can_move() == [True, False, True]


def test_an_arrival_pays_ten_and_a_new_packet_follows():
    traffic = Traffic((1, 2, 0.6), (1, 2, 0.6))
    assert traffic.step(hop(1, 2), hop(1, 2)) == [10, -0.2]
    assert traffic.observation(0)["packet"][observations.SIZE] != pytest.approx(0.6)
    assert traffic.step(0, hop(1, 2)) == [0, 10]


def test_new_packets_have_every_route_but_none_starts_at_its_destination():
    factory = open_env("routing/packets", {}).source
    env = factory.make(range(400), None)
    env.reset(seeds_of(0, range(400)), Frame.allocate(factory.spec, (400,)))
    routes = env.save()["world"][..., [rules.ROUTER, rules.DESTINATION]].reshape(-1, 2)
    assert {*map(tuple, routes.tolist())} == {(a, b) for a in range(20) for b in range(20) if a != b}


def test_neighbours_come_nearest_first_and_the_rest_is_padding():
    """Router 1 is linked to 5, 15 and 2. The sizes tell the packets apart."""
    traffic = Traffic((1, 9, 0.1), (5, 9, 0.2), (1, 9, 0.3), (19, 9, 0.4), (1, 9, 0.5), neighbours=4)
    traffic.step(hop(1, 2), 0, 0, 0, 0)
    rows = traffic.observation(2)["neighbours"]
    assert rows[:, observations.SIZE] == pytest.approx([0.5, 0.2, 0.1, 0])
    assert rows[:, observations.MOVES_FIRST :].tolist() == [
        [0, 1, 0, 0, 0, 0, 0, 0],
        [1, 0, 1, 0, 0, 0, 0, 0],
        [1, 0, 0, 0, 1, 0, 0, 1],
        [0] * 8,
    ]
    assert not traffic.observation(3)["neighbours"].any()


@pytest.mark.parametrize(("moves", "delay", "throughput"), [((1, 1), 5, 0.4), ((1, 0), 10, 0.2), ((0, 0), 10, 0)])
def test_a_packet_that_never_arrives_lengthens_the_delay(moves, delay, throughput):
    traffic = Traffic((1, 5, 0.1), (1, 5, 0.1), time_limit=5)
    traffic.step(*moves)
    for _ in range(4):
        assert not traffic.frame.info
        traffic.step(0, 0)
    assert {name: values.tolist() for name, values in traffic.frame.info.items()} == {
        "delay": [delay],
        "throughput": [throughput],
    }


def test_no_route_is_faster_than_the_bots():
    steps = np.zeros((ROUTERS, ROUTERS))  # [source, destination]
    for source, destination in np.argwhere(~np.eye(ROUTERS, dtype=bool)):
        traffic = Traffic((source, destination, 0.5))
        traffic.step(0)
        steps[source, destination] = next(
            step for step in range(1, 50) if traffic.step(shortest_path(traffic.observation(0), None)) == [10]
        )
    by_port = np.where(steps[NETWORK.adjacent], 1 + NETWORK.lengths[NETWORK.links, None] + steps[NETWORK.adjacent], 1)
    assert (steps <= by_port.min(axis=1)).all()


@pytest.mark.parametrize("packets", [2, 4])
def test_a_strategy_for_another_number_of_packets_is_refused(packets):
    run = train(env={"name": "routing/packets", "packets": 3}, learner="dqn", stop={"steps": 1})
    with pytest.raises(sparring.ConfigError, match=f"does not fit this game: .* 3 .* {packets}"):
        sparring.evaluate(run, env={"packets": packets}, episodes=1)


@pytest.mark.full
def test_it_conforms():
    conforms("routing/packets", {"packet": 20}, learner="dgn")


@pytest.mark.full
def test_dgn_learns_to_deliver_and_shortest_paths_do_too():
    run = train("routing-dgn", stop={"steps": 15_000}, learner={"epsilon_steps": 3000})
    learned, builtin, random = (
        sparring.evaluate(strategy, env="routing/packets", episodes=4)["lineups"][0]["info"]["packet"]["delay"]["mean"]
        for strategy in (run, "builtin", "random")
    )
    assert 7.5 < builtin < 9
    assert learned < 15 < 100 < random
