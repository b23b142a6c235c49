"""Learners: how a team improves. Each is one file, assembled from `families` and `parts`, and one name here."""

from sparring.options import Catalog

_NAMES = (
    *("pg", "a2c", "trpo", "ppo", "mmd", "impala", "appo"),
    *("maa2c", "matrpo", "mappo", "coma", "happo", "hatrpo", "copo"),
    *("vdn", "qmix", "vda2c", "vdppo", "facmac"),
    *("dqn", "r2d2", "dgn"),
    *("ddpg", "td3", "sac", "maddpg", "matd3", "masac", "maac"),
    *("bc", "gail"),
)

LEARNERS = Catalog(
    "learner",
    {name: f"sparring.learners.{name}:{name.capitalize()}" for name in _NAMES},
    aliases={f"i{name}": name for name in ("pg", "a2c", "trpo", "ppo", "ddpg", "sac")}
    | {"iql": "dqn", "magail": "gail"},
)

#: A method asks for this beside the run's own learner, so users do not name it.
FOLLOWERS = Catalog("learner", {"average": "sparring.learners.average:Average"})
