"""The learners that compute a table from the game itself. They play no episodes, so they have no job worker.

These classes only declare what a run checks and records. The work is done in the package `tabular`.
"""

from __future__ import annotations

from typing import ClassVar

from sparring import options
from sparring.learners.contract import Learner, Supports


class TabularLearner(Learner):
    class Options(options.Options):
        pass

    supports = Supports(discrete=True, compound=True, tabular=True)
    shares = False
    default_model: ClassVar = {"name": "table"}


class Exact(TabularLearner):
    """An exact best response, computed on the game's tree, for the methods that train responses."""


class Regrets(TabularLearner):
    """The regrets and the average strategy of the method cfr, which chooses this learner itself."""
