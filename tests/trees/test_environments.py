"""An ordinary environment becomes a tree with no change to its code, and one that cannot is never called exact."""

import collections
import contextlib
import itertools
import logging
import os
import random
import socket
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path
from random import randint

import gymnasium
import numpy as np
import pytest
import scipy.stats
import torch
from gymnasium import spaces
from gymnasium.utils import EzPickle
from harness import EXAMPLES, train, tree_of, values_of

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.trees import cache, from_environment
from sparring.envs.trees.env import TreeEnvFactory
from sparring.envs.trees.verify import Disagrees, verify
from sparring.errors import NoTree

MODULE_RNG = np.random.default_rng(0)


class Roll(gymnasium.Env):
    """One step, whose reward is what `draw` gives."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, draw):
        self.draw, self.rng, self.legacy, self.python = (
            draw,
            np.random.default_rng(),
            np.random.RandomState(),
            random.Random(),
        )
        self.roll, self.stakes = self.rng.integers, 1

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(self.draw(self)) * action, True, False, {}


def distribution(tree):
    """The probability of each return of the first player, if it takes its last action everywhere."""
    info_sets, form, chances = tree.info_sets[0], tree.form, collections.Counter()
    last = np.isin(np.arange(info_sets.count), info_sets.starts[1:] - 1)
    reach = tree.chance_reach * info_sets.plan(last * 1.0)[form.endings[0]]
    for value, probability in zip(form.stakes[0] / tree.chance_reach, reach, strict=True):
        chances[round(value, 6)] += probability
    return {value: probability for value, probability in chances.items() if probability}


def evenly(values):
    counts = collections.Counter(values)
    return {value: count / counts.total() for value, count in counts.items()}


def shuffled(shuffle, items):
    shuffle(items)
    return items


DIE, TWO_DICE = evenly(range(1, 7)), evenly(map(sum, itertools.product(range(1, 7), repeat=2)))
PAIRS = evenly(10 * first + second for first, second in itertools.permutations(range(4), 2))
COIN = {1: 0.3, 0: 0.7}
DRAWS = {
    "integers": (lambda game: game.rng.integers(1, 7), DIE),
    "integers with endpoint and size": (lambda game: game.rng.integers(1, 6, size=2, endpoint=True).sum(), TWO_DICE),
    "a bound method": (lambda game: game.roll(6) + 1, DIE),
    "gymnasium's": (lambda game: game.np_random.integers(1, 7), DIE),
    "a module's": (lambda game: MODULE_RNG.integers(1, 7), DIE),
    "a new generator": (lambda game: np.random.default_rng().integers(1, 7), DIE),
    "a space's": (lambda game: game.action_space.sample(), evenly([0, 1])),
    "numpy's global": (lambda game: np.random.randint(1, 7), DIE),  # noqa: NPY002
    "RandomState": (lambda game: game.legacy.randint(1, 7, 2).sum(), TWO_DICE),
    "python's global": (lambda game: random.randint(1, 6), DIE),
    "imported by name": (lambda game: randint(1, 6), DIE),
    "randrange": (lambda game: game.python.randrange(2, 13, 2) / 2, DIE),
    "choice": (lambda game: game.python.choice([1, 1, 4]), {1: 2 / 3, 4: 1 / 3}),
    "choices": (lambda game: random.choices([1, 0], [3, 7])[0], COIN),
    "even choices": (lambda game: sum(random.choices(range(1, 7), k=2)), TWO_DICE),
    "weighted choice": (lambda game: game.rng.choice([1, 5, 0], p=[0.3, 0, 0.7]), COIN),
    "choice without replacement": (lambda game: game.rng.choice(4, 2, replace=False) @ [10, 1], PAIRS),
    "sample": (lambda game: np.dot(random.sample(range(4), 2), [10, 1]), PAIRS),
    "shuffle": (lambda game: np.dot(shuffled(random.shuffle, [3, 1, 0, 2])[:2], [10, 1]), PAIRS),
    "shuffle of an array": (lambda game: shuffled(game.rng.shuffle, np.arange(4))[2:] @ [10, 1], PAIRS),
    "permutation": (lambda game: game.rng.permutation(4)[:2] @ [10, 1], PAIRS),
    "random": (lambda game: game.rng.random() < 0.3, COIN),
    "random on the right": (lambda game: np.float64(0.7) <= random.random(), COIN),
    "one draw compared twice": (lambda game: ((u := random.random()) < 0.5) + (u < 0.2), {2: 0.2, 1: 0.3, 0: 0.5}),
    "several at once": (lambda game: (game.rng.random(2) < 0.5).sum(), {0: 0.25, 1: 0.5, 2: 0.25}),
    "rounded": (lambda game: int(game.legacy.uniform(1, 7)), DIE),
    "binomial": (lambda game: game.rng.binomial(1, 0.3), COIN),
    "a rare event": (lambda game: 1e6 * (random.random() < 1e-6), {1e6: 1e-6, 0: 1 - 1e-6}),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_kind_of_draw_is_enumerated(name):
    draw, expected = DRAWS[name]
    tree = tree_of(lambda: Roll(draw))
    assert distribution(tree) == pytest.approx(expected)
    # Outcomes that play alike are one node.
    assert len(tree) == 3 + len(expected)


def test_the_generators_are_left_as_they_were():
    before = random.getstate(), MODULE_RNG, random.randint, np.random.default_rng, open, socket.socket.__init__
    tree_of(lambda: Roll(DRAWS["a module's"][0]))
    assert before == (
        random.getstate(),
        MODULE_RNG,
        random.randint,
        np.random.default_rng,
        open,
        socket.socket.__init__,
    )
    assert len({Roll.action_space.sample() for _ in range(50)}) == 2


def log_to_a_file(game):
    with Path("log.txt").open("a") as file:
        return file.write("x")


def count_episodes(game):
    game.episodes = getattr(game, "episodes", 0) + 1
    return game.episodes > 10**6


def remember_the_last_roll(game):
    last, game.last = getattr(game, "last", 0), game.rng.integers(2)
    return last


def raise_the_stakes(game):
    stakes = game.stakes
    game.stakes = 5 if game.rng.random() < 1e-6 else stakes
    return stakes


def log_through_a_handler(game):
    with contextlib.closing(logging.FileHandler("log.txt", delay=True)) as handler:
        handler.handle(logging.makeLogRecord({}))
    return 0


PLAYED = []
REFUSED = {
    "a normal draw": (lambda game: game.rng.normal(), "draws real numbers"),
    "a uniform reward": (lambda game: random.random(), "draws real numbers"),
    "an array of uniform draws": (lambda game: np.sqrt(game.rng.uniform(size=2)).sum(), "draws real numbers"),
    "a Poisson draw": (lambda game: game.rng.poisson(2), r"poisson\(\), whose outcomes cannot be listed"),
    "the system's chance": (lambda game: os.urandom(2) == b"ab", "from the operating system"),
    "a system generator": (lambda game: random.SystemRandom().random() < 1e-9, "from the operating system"),
    "torch": (lambda game: torch.rand(1) < 1e-9, "torch's generator"),
    "the clock": (lambda game: time.perf_counter_ns() // 10 % 2, "depends on the clock"),
    "the clock, seldom": (lambda game: time.time_ns() % 10**6 == 7, "depends on the clock"),
    "a library's draw": (lambda game: scipy.stats.bernoulli.rvs(1e-9), "NumPy's global generator through a library"),
    "drawing until it suits": (lambda game: next(k for k in iter(lambda: randint(0, 3), 9) if k), "draws again until"),
    "drawing again after a six": (lambda game: next(k for k in iter(lambda: randint(1, 6), 9) if k < 6), "draws again"),
    "what a rare event leaves": (raise_the_stakes, r"carries state from one episode to the next"),
    "a logged file": (log_through_a_handler, "logs to a FileHandler"),
    "a touched file": (lambda game: Path("flag").touch() or 0, "changes files"),
    "a debugger": (lambda game: sys.breakpointhook() or 0, "stops in a debugger"),
    "a fixed seed": (lambda game: np.random.default_rng(7).integers(6), "seeds a generator itself"),
    "a count of episodes": (count_episodes, r"carries state from one episode to the next \(in self.episodes\)"),
    "a module's list": (lambda game: PLAYED.append(1) or 0, r"carries state .* \(in PLAYED\)"),
    "the last episode": (remember_the_last_roll, "carries state"),
    "a log file": (log_to_a_file, "writes to the file 'log.txt'"),
    "a new socket": (lambda game: socket.socket().close() or 0, "opens a socket"),
    "a new process": (lambda game: subprocess.call(["true"]), "starts a process"),
    "very many outcomes": (lambda game: game.rng.integers(10**12) % 2, "more than [\\d,]+ nodes"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_game_that_cannot_be_a_tree_is_told_why(name):
    draw, reason = REFUSED[name]
    with pytest.raises(NoTree, match=reason):
        tree_of(lambda: Roll(draw))


def test_a_dealer_that_alternates_is_state_although_it_seldom_matters():
    class Alternating(Roll):
        dealer = 0

        def reset(self, seed=None, options=None):
            self.dealer = 1 - self.dealer
            return super().reset(seed)

    with pytest.raises(NoTree, match=r"carries state .* \(in self.dealer\)"):
        tree_of(lambda: Alternating(lambda game: game.dealer * (game.rng.random() < 1e-9)))


def test_observations_that_float32_would_merge_are_refused():
    class Bitboard(Roll):
        observation_space = spaces.Box(0, 2**26, (1,), np.int64)

        def reset(self, seed=None, options=None):
            super().reset(seed)
            return np.array([2**25 + self.np_random.integers(2)]), {}

    with pytest.raises(NoTree, match="float32 cannot tell apart"):
        tree_of(lambda: Bitboard(lambda game: 0))


@pytest.mark.parametrize("read", [lambda: Path("flag").exists(), lambda: os.getpid() % 2])
def test_a_game_that_reads_what_may_change_during_a_run_is_judged_but_stepped(read):
    assert not tree_of(lambda: Roll(lambda game: read())).is_complete


def test_such_a_game_is_not_called_exact_and_still_trains():
    def env():
        return Roll(lambda game: 1 + game.rng.normal() / 10)

    report = sparring.check(env)
    assert (report["ok"], report["exact"], report["nodes"]) == (True, False, None)
    assert "normal()). Draw whole numbers" in report["notes"][-1]
    run = train(env=env, learner={"lr": 0.01}, stop={"steps": 5000})
    assert "nash_conv" not in run.summary
    assert run.summary["score"] > 0.8
    with pytest.raises(sparring.ConfigError, match=r"method 'cfr' needs the game's whole tree.*real numbers"):
        train(env=env, method="cfr")


@pytest.mark.parametrize("held", ["a socket", "a process"])
def test_a_game_that_holds_a_connection_is_never_stepped_by_a_walk(held):
    steps = []
    with socket.socket() as connection, subprocess.Popen([sys.executable, "-c", ""]) as process:

        def env():
            game = Roll(steps.append)
            game.clients = {"main": [connection if held == "a socket" else process]}
            return game

        with pytest.raises(NoTree, match=rf"it holds {held} \(self.clients\['main'\]\[0\]\)"):
            tree_of(env)
    assert not steps


def test_env_compile_false_opts_out():
    run = train(env={"name": f"{EXAMPLES}/kuhn_pettingzoo.py:Kuhn", "compile": False}, stop={"iterations": 1})
    assert "nash_conv" not in run.summary
    assert run.config["rollout"]["envs"] == 16


def test_copies_that_are_different_games_are_found_out():
    def env():
        prize = np.random.default_rng().integers(1000)
        return Roll(lambda game: prize)

    with pytest.raises(Disagrees, match="a step gave something that the tree does not hold"):
        tree_of(env)


def test_a_tree_with_other_probabilities_is_found_out():
    def coin(p):
        return lambda: Roll(lambda game: game.rng.random() < p)

    tree = tree_of(coin(0.3))
    verify(tree, open_env(coin(0.3), {}).source)
    with pytest.raises(Disagrees, match=r"an outcome of chance came [\d,]+ times"):
        verify(tree, open_env(coin(0.45), {}).source)


class HighCard(gymnasium.Env):
    """The player sees a hand, and may bet that its best card beats the deck's last. The deck lasts for all episodes."""

    action_space = spaces.Discrete(2)

    def __init__(self, cards=52, hand=1, rare=False):
        self.deck, self.hand, self.rare = [Fraction(card) for card in range(cards)], hand, rare
        self.observation_space = spaces.Box(0, cards, (hand,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.np_random.shuffle(self.deck)
        return self.observe(), {}

    def observe(self):
        return np.array(sorted(self.deck[: self.hand]), np.float32)

    def step(self, action):
        bonus = self.rare and self.deck[-1] == 0 and self.deck[0] == 1 and self.deck[3] > 4
        return (
            self.observe(),
            action * (1 if max(self.deck[: self.hand]) > self.deck[-1] else -1) + bonus,
            True,
            False,
            {},
        )


@pytest.mark.parametrize(("cards", "hand"), [(52, 1), (9, 3)])
def test_the_orders_of_a_shuffle_that_play_alike_are_merged(cards, hand):
    tree = tree_of(HighCard, cards=cards, hand=hand)
    assert distribution(tree) == pytest.approx({1: hand / (hand + 1), -1: 1 / (hand + 1)})
    assert len(tree) < 6 * len(list(itertools.combinations(range(cards), hand))) + 1


def test_a_card_that_seldom_matters_is_not_merged_away():
    assert distribution(tree_of(HighCard, cards=9, rare=True))[2] == pytest.approx(1 / 9 / 8 * 4 / 7)


DEALS = {
    "shuffle": lambda game: shuffled(game.python.shuffle, list(range(14))),
    "sample": lambda game: random.sample(range(14), 14),
    "permutation": lambda game: game.rng.permutation(14),
    "a list of a permutation": lambda game: np.random.permutation(np.arange(14)).tolist(),  # noqa: NPY002
}


@pytest.mark.parametrize("name", DEALS)
def test_one_rare_deal_of_a_large_deck_is_found(name):
    def jackpot(game):
        deck = DEALS[name](game)
        return deck[0] == 13 and deck[1] == 12 and deck[2] == 11

    assert distribution(tree_of(lambda: Roll(jackpot)))[1] == pytest.approx(1 / 14 / 13 / 12)


def test_a_part_of_a_permutation_is_an_ordinary_array():
    tree = tree_of(lambda: Roll(lambda game: np.arange(20)[game.rng.permutation(20)[:2]].max() == 19))
    assert distribution(tree)[1] == pytest.approx(2 / 20)


def test_equal_cards_are_one_outcome():
    tree = tree_of(lambda: Roll(lambda game: sum(shuffled(game.rng.shuffle, np.arange(20) // 18)[:5]) == 2))
    assert distribution(tree)[1] == pytest.approx(5 / 20 * 4 / 19)


def test_a_large_array_that_is_shuffled_in_place_is_told_what_to_change():
    with pytest.raises(NoTree, match=r"Shuffle a list, or call permutation\(\)"):
        tree_of(lambda: Roll(lambda game: shuffled(game.rng.shuffle, np.arange(20))[0]))


DECK = list(range(20))


def test_a_modules_deck_holds_its_cards_after_a_walk():
    assert distribution(tree_of(lambda: Roll(lambda game: shuffled(random.shuffle, DECK)[0] < 5)))[1] == pytest.approx(
        0.25
    )
    assert sorted(DECK) == list(range(20))


class Awkward(gymnasium.Env, EzPickle):
    """Adds up three moves, in a state that `copy.deepcopy` would get wrong."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, kind):
        EzPickle.__init__(self, kind)
        self.kind = kind

    def reset(self, seed=None, options=None):
        self.board, self.steps = np.zeros(3, np.float32), 0
        self.cell, total = self.board[1:2], [0]
        if self.kind == "closure":
            self.add = lambda action: total.__setitem__(0, total[0] + action) or total[0]
        elif self.kind == "generator":
            self.totals = self.running_total()
            next(self.totals)
        return self.cell.copy(), {}

    def running_total(self):
        total = 0
        while True:
            total += yield total

    def step(self, action):
        add = {"closure": lambda: self.add(action), "generator": lambda: self.totals.send(action)}.get(self.kind)
        self.cell[:], self.steps = add() if add else self.board[1] + action, self.steps + 1
        return self.board[1:2].copy(), float(self.board[1]) * (self.steps == 3), self.steps == 3, False, {}


@pytest.mark.parametrize("kind", ["view", "closure", "generator"])
def test_a_state_that_is_hard_to_copy_gives_the_right_tree(kind):
    tree = tree_of(Awkward, kind=kind)
    assert sorted(tree.form.stakes[0]) == [0, 1, 1, 1, 2, 2, 2, 3]


class Patrol:
    """Two unlike agents move at once. The scout may be lost, time runs out, and there is a state and an info."""

    possible_agents = ("scout", "base")

    def __init__(self, timed=False):
        self.timed = timed

    def observation_space(self, agent):
        return spaces.Discrete(4) if agent == "scout" else spaces.Box(0, 255, (2, 2), np.uint8)

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 2]) if agent == "scout" else spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.rng = random.Random(seed)
        self.agents, self.time, self.found = list(self.possible_agents), 0, 0
        return self.observe(), {}

    def observe(self):
        return {"scout": self.time, "base": np.full((2, 2), self.found, np.uint8)}

    def state(self):
        return np.array([self.time, self.found], np.float32)

    def step(self, actions):
        self.time += 1
        ventures = "scout" in actions and all(actions["scout"])
        self.found += ventures
        lost = {"scout": ventures and self.rng.random() < 0.25, "base": False}
        rewards = {"scout": 0.1 * ventures, "base": float(actions["base"] - 5 == self.found % 2)}
        cut = {agent: self.time == 3 and not lost[agent] for agent in actions}
        self.agents = [agent for agent in actions if not (lost[agent] or cut[agent])]
        info = {"found": self.found} | ({"at": time.perf_counter()} if self.timed else {})
        return self.observe(), rewards, {agent: lost[agent] for agent in actions}, cut, {"base": info}


def test_the_tree_keeps_infos_the_state_and_truncation():
    source = open_env(Patrol, {}).source
    tree = tree_of(Patrol)
    assert tree.is_complete
    # The compiled environment is held against the tree just as the real one was.
    verify(tree, TreeEnvFactory(tree, source.api))
    assert (tree.info_names, tree.steps.truncated.any(), tree.steps.state.max()) == (["found"], True, 3)

    rollout = {"envs": 64, "length": 60}
    settings = {"teams": "each", "learner": "mappo", "rollout": rollout, "stop": {"iterations": 1}}
    compiled, stepped = (train(settings, env={"name": Patrol, "compile": flag}) for flag in (True, False))
    for metric in ("found", "return", "episode_length"):
        assert values_of(compiled, metric) == pytest.approx(values_of(stepped, metric), abs=0.1)
    assert train(env=Patrol, teams="each", method="cfr", stop={"iterations": 100}).summary["nash_conv"] < 1e-3


@pytest.mark.full
def test_a_game_whose_infos_the_tree_cannot_keep_is_stepped_and_still_judged():
    report = sparring.check({"name": Patrol, "timed": True}, teams="each")
    assert (report["api"], report["exact"]) == ("PettingZoo parallel", True)
    run = train(env={"name": Patrol, "timed": True}, teams="each", stop={"iterations": 1})
    assert values_of(run, "at")
    assert run.summary["nash_conv"] > 0


def test_a_reward_function_gets_each_steps_info():
    def reward(agent, observation, action, reward, info):
        return info.get("found", -1) if agent == "base" else 0

    with sparring.start(env=Patrol, teams="each", learner={"reward": reward}, quiet=True) as run:
        assert (run._driver.experiment.source.engine, run._driver.experiment.has_nash_conv) == ("python", True)


GAME = """
import gymnasium, numpy as np, prizes

class Game(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(3)

    def __init__(self, factor=1):
        self.factor = factor

    def reset(self, seed=None, options=None):
        self.moves = []
        return 0, {}

    def step(self, action):
        self.moves.append(action)
        prize = prizes.BEST * self.factor if self.moves == [2] * 4 else 0
        return len(self.moves), prize, len(self.moves) == 4, False, {}
"""


def test_a_cached_tree_is_used_only_for_the_same_game(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_NODES", 0)
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    walks, explore = [], from_environment.explore
    monkeypatch.setattr(from_environment, "explore", lambda *arguments: walks.append(1) or explore(*arguments))
    Path("game.py").write_text(GAME)

    def best(prize, **options):
        Path("prizes.py").write_text(f"BEST = {prize}")
        return tree_of("game.py:Game", **options).form.stakes.max(), len(walks)

    assert [best(1), best(1), best(20), best(20, factor=2), best(1)] == [(1, 1), (1, 1), (20, 2), (40, 3), (1, 3)]
    monkeypatch.setattr(cache, "_versions", lambda: "others")
    assert best(1) == (1, 4)
    # A file that holds another game's tree, or nothing, is found out by play.
    files = sorted(tmp_path.glob("tree-*"), key=lambda file: file.stat().st_mtime)
    files[-1].write_bytes(files[0].read_bytes())
    assert best(1) == (1, 5)
    files[-1].write_bytes(b"")
    assert best(1) == (1, 6)


def test_a_game_that_keeps_a_file_in_a_functions_cache_is_walked_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_NODES", 0)
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    Path("game.py").write_text(GAME.replace("prizes.BEST", "prizes.best()"))
    Path("prizes.py").write_text(
        "import functools, pathlib\nbest = functools.cache(lambda: int(pathlib.Path('best').read_text()))"
    )
    Path("best").write_text("3")
    open_env("game.py:Game", {})
    sys.modules["prizes"].best()
    assert tree_of("game.py:Game").form.stakes.max() == 3
    assert not list(tmp_path.glob("tree-*"))


@pytest.mark.parametrize(
    "name", ["pettingzoo/classic/connect_four-v3", "gymnasium/CartPole-v1", "gymnasium/FrozenLake-v1"]
)
def test_a_game_that_is_too_large_is_not_explored(name, monkeypatch):
    monkeypatch.setattr(from_environment, "explore", None)
    with pytest.raises(NoTree, match=r"more than|real numbers"):
        tree_of(name)


@pytest.mark.full
def test_pettingzoos_tic_tac_toe_is_a_draw():
    summary = train(env="pettingzoo/classic/tictactoe-v3", method="cfr", stop={"iterations": 300}).summary
    assert summary["nash_conv"] < 1e-3
    assert summary["returns"]["player_1"] == pytest.approx(0, abs=1e-3)
