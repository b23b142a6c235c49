"""A tiny run of every learner, method and model: python tests/formats/components.py NAME

It writes them into the folder NAME beside this file, as one archive. It uses only the public interface, so any release
can run it.
"""

import contextlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import safetensors

import sparring

ARCHIVE = "components.tar.xz"
SHARED = {"runtime": "inline", "quiet": True, "checkpoint": {"keep": 1}, "stop": {"iterations": 2}}
ROLLOUT = {"envs": 2, "length": 8, "batches": 1}
UNLIKE_AGENTS = {"name": "mpe/simple_speaker_listener", "max_cycles": 7}
SPREAD = {"name": "mpe/simple_spread", "N": 2, "max_cycles": 7}
LEARNER_OPTIONS = {
    **{"warmup": 0, "replay_size": 48, "batch_size": 8, "replay_ratio": 1, "target_every": 2, "prioritized": True},
    **{"updates": 2, "discriminator_updates": 2, "demos": "demos.npz"},
    **{"mixer_width": 4, "attention_width": 4, "normalize_values": True},
}
METHOD_OPTIONS = {"response": {"steps": 16}, "period": {"steps": 16}, "games": 4, "size": 3, "reservoir": 64}


def options_of(kind, name, wanted):
    """Those of the `wanted` options that this component has."""
    (entry,) = (entry for entry in sparring.list(f"{kind}s")[f"{kind}s"] if entry["name"] == name)
    return {"name": name, **{key: value for key, value in wanted.items() if key in entry["options"]}}


def names_of(kind):
    return [entry["name"] for entry in sparring.list(f"{kind}s")[f"{kind}s"]]


def runs():
    """The settings of each run, by its name."""
    small = {"hidden": [4], "normalize": True}
    found = {}
    for name in names_of("learner"):
        learner = options_of("learner", name, LEARNER_OPTIONS)
        found[f"learner-{name}"] = {"env": UNLIKE_AGENTS, "learner": learner, "model": small}
    for name in names_of("method"):
        method = options_of("method", name, METHOD_OPTIONS)
        found[f"method-{name}"] = {"env": "openspiel/kuhn_poker", "method": method, "model": small}
    for name in names_of("model"):
        model = options_of("model", name, {"hidden": [4], "window": 3, "context": 3, "channels": [2]})
        model |= {"blocks": 1, "channels": 2} if name == "resnet" else {}
        model |= {"grid": [3, 3, 3]} if name in ("cnn", "resnet") else {}
        env = "openspiel/tic_tac_toe" if name in ("cnn", "resnet") else SPREAD
        found[f"model-{name}"] = {"env": env, "model": model}
    for name in ("ppo", "trpo", "sac", "maddpg", "facmac"):
        learner = options_of("learner", name, LEARNER_OPTIONS | {"fused": False, "curiosity": 0.1})
        found[f"continuous-{name}"] = {"env": SPREAD | {"continuous_actions": True}, "learner": learner, "model": small}
    rivals = options_of("learner", "maddpg", LEARNER_OPTIONS)
    found["rivals"] = {"env": {"name": "mpe/simple_push", "max_cycles": 7}, "learner": rivals, "model": small}
    found["builtin-bot"] = {
        "env": "slimevolley/match",
        "teams": {"left": {"learner": "none", "policy": "builtin"}},
        "model": small,
    }
    return found


def record_demonstrations():
    sparring.record("random", "demos.npz", env=UNLIKE_AGENTS, episodes=2)


def resume(name):
    """Train one of the runs for another iteration. The demonstrations have moved with it."""
    demos = {"learner.demos": "demos.npz"} if "demos" in sparring.open(name).config["learner"] else {}
    return sparring.resume(name, stop={"iterations": 3}, quiet=True, **demos)


def play_of(run):
    """For each agent and member: its weight, and its likeliest actions at three seeded observations in a row."""
    strategy, played = sparring.load(run), []
    for team, agents in enumerate(strategy.teams.values()):
        seats = strategy.policies[next(iter(strategy.lineups.marginal(team)))].seats
        for agent, spaces in zip(agents, seats, strict=True):
            for weight, member in strategy.mixture(agent):
                played += [weight, *_actions_of(member.player(agent, seed=0), spaces)]
    return played


def _actions_of(player, spaces):
    for observation in np.random.default_rng(0).random((3, *spaces.observation.shape), dtype=np.float32):
        if not hasattr(spaces.action, "low"):
            with contextlib.suppress(sparring.Error):  # A bot has no probabilities.
                yield from player.probabilities(observation).tolist()
        yield from np.ravel(player.act(observation, greedy=True)).tolist()


def key_paths(tree, path=""):
    """The path of every key in nested dicts and lists. The items of a list share one path."""
    if isinstance(tree, dict):
        return {path} | {found for key, value in tree.items() for found in key_paths(value, f"{path}/{key}")}
    return {path}.union(*(key_paths(value, path) for value in tree)) if isinstance(tree, list) else {path}


def saved_keys(run):
    """The keys of a run's newest checkpoint, its population and its strategy."""
    files = {
        "checkpoint": max(Path(run).glob("checkpoints/*.safetensors")),
        "population": Path(run, "population.safetensors"),
        "strategy": Path(run, "last.safetensors"),
    }
    keys = set()
    for kind, path in files.items():
        with safetensors.safe_open(path, "numpy") as file:
            keys |= key_paths(json.loads(file.metadata()["content"]), kind)
    return sorted(keys)


def _without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def keep(archive):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record_demonstrations()
        for name, settings in runs().items():
            sparring.train(**SHARED, **settings, rollout=ROLLOUT, out=name)
        # A page is made again from the rest, and a log names the machine's folders.
        for pattern in ("report.html", "log.txt", "*.lock"):
            for path in Path().rglob(pattern):
                path.unlink()
        Path("play.json").write_text(json.dumps({name: play_of(name) for name in runs()}))
        with tarfile.open(archive, "w:xz") as file:
            for path in sorted(Path().iterdir()):
                file.add(path, filter=_without_owner)


if __name__ == "__main__":
    keep(Path(__file__).absolute().with_name(sys.argv[1]) / ARCHIVE)
