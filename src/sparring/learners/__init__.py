"""Learners: how a team improves. Each is one file, and one line of this table."""

from sparring.options import Catalog

LEARNERS = Catalog(
    "learner",
    {
        "dqn": "sparring.learners.dqn:Dqn",
        "mappo": "sparring.learners.mappo:Mappo",
        "ppo": "sparring.learners.ppo:Ppo",
    },
)
