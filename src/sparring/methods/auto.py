"""The entry of `auto` in the list of methods. `experiment/auto.py` replaces it with another before a run begins."""

from __future__ import annotations

from sparring import options
from sparring.methods.joint import Joint


class Auto(Joint):
    """Pick the method, the learner, the model and the schedules from the game and the budget."""

    class Options(options.Options):
        pass
