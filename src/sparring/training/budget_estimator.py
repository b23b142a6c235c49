"""How many steps a run's `stop` comes to, which is what its schedules count.

A budget in seconds is converted once, by a speed that the config records. Episodes and iterations are converted by the
run's own counts at the end of each whole round, so neither a clock nor a pause has any effect on them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from sparring.config.config import Pace
from sparring.experiment.experiment import Experiment
from sparring.methods.jobs import Amount
from sparring.training.stopping import Counters

#: The speed is measured over this share of the seconds.
MEASURED_SHARE = 0.1
#: Schedules are fitted to this share of the steps at that speed. Ending one early costs less than not ending it.
PACE_MARGIN = 0.9
#: A round has at most this many batches until the budget's length is known.
FIRST_BATCHES = 4
#: With no limit but a score, schedules have this length, which doubles whenever the run reaches it.
OPEN_ENDED_STEPS = 1_000_000
#: The counts after the first episodes. A method's options are fitted to those, so that they stay as they are.
_FIRST_EPISODES = "first episodes"


class BudgetEstimator:
    def __init__(self, state: Mapping[str, list[int]] | None = None) -> None:
        #: For steps, episodes and iterations: the count when it last grew, and the run's steps at that time.
        self._counts = dict(state or {})

    def end_round(self, counters: Counters) -> None:
        for unit in ("steps", "episodes", "iterations"):
            if getattr(counters, unit) > self._counts.get(unit, [0])[0]:
                self._counts[unit] = [getattr(counters, unit), counters.steps]
        if "episodes" in self._counts:
            self._counts.setdefault(_FIRST_EPISODES, self._counts["episodes"])

    def run_steps(self, experiment: Experiment) -> float:
        """Return the steps that the run will have taken at its nearest limit. They are infinite until that is known."""
        stop, pace = experiment.stop, experiment.config.settings.pace
        if stop.limits().keys() == {"score"}:
            return OPEN_ENDED_STEPS << (self._counts.get("steps", [0])[0] // OPEN_ENDED_STEPS).bit_length()
        timed = pace.steps_in(stop.seconds) if pace and stop.seconds else math.inf
        counted = (self._steps_of(unit, limit) for unit, limit in stop.limits().items() if unit in self._counts)
        return min(stop.steps or math.inf, timed, *counted)

    def steps_in(self, amount: Amount) -> float:
        return min(amount.steps, self._steps_of("episodes", amount.episodes))

    def most_batches(self, experiment: Experiment) -> int:
        """Return how many batches each job of a round may collect."""
        stop, batches = experiment.stop, experiment.rollout.batches
        assert batches
        is_unknown = (stop.episodes and "episodes" not in self._counts) or (stop.iterations and not self._counts)
        return min(batches, FIRST_BATCHES) if is_unknown and experiment.follows_budget else batches

    def seconds_to_pace(self, experiment: Experiment, counters: Counters) -> float:
        """Return the seconds until the speed is to be measured. They are infinite if it need not be."""
        seconds = experiment.stop.seconds
        if not seconds or experiment.config.settings.pace or not experiment.plays_episodes:
            return math.inf
        # Until there is a step, there is no speed to measure.
        elapsed = counters.seconds if counters.steps else 0
        return MEASURED_SHARE * seconds - elapsed if experiment.follows_budget else math.inf

    def fitted(self, experiment: Experiment, counters: Counters) -> Experiment:
        """Return the experiment, with the length of its budget if that has just become known."""
        stop = experiment.stop
        if stop.seconds and self.seconds_to_pace(experiment, counters) <= 0:
            steps = math.ceil(PACE_MARGIN * counters.steps * stop.seconds / counters.seconds)
            experiment = experiment.with_pace(Pace(steps=steps, seconds=stop.seconds))
        if stop.episodes and _FIRST_EPISODES in self._counts:
            steps = math.ceil(self._steps_of(_FIRST_EPISODES, stop.episodes))
            return experiment if steps == experiment.estimated_steps else experiment.with_estimated_steps(steps)
        return experiment

    def state(self) -> dict[str, list[int]]:
        return self._counts

    def _steps_of(self, unit: str, limit: float) -> float:
        count, steps = self._counts.get(unit, (0, 0))
        return limit * steps / count if count and steps else math.inf
