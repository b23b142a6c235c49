"""Running the jobs that compute tables. They need the game's tree, so they run in the driver's process."""

from __future__ import annotations

import math
from collections.abc import Callable

from sparring.methods.jobs import NOTHING, Amount, EpisodeSum, JobOutcome, Solving, Training
from sparring.methods.roster import Roster
from sparring.tabular.best_response import best_response
from sparring.tabular.game import TabularGame


def respond(job: Training, game: TabularGame, roster: Roster) -> JobOutcome:
    """Replace the job's learners by exact best responses. That stands for the job's whole budget."""
    responses = {learner: best_response(game, job.lineups, learner) for learner in job.learners}
    roster.add_result(job.learners, {learner: policy for learner, (policy, _) in responses.items()})
    returns = {learner: EpisodeSum(value, 1) for learner, (_, value) in responses.items()}
    return JobOutcome(job, Amount._make(0 if math.isinf(limit) else limit for limit in job.budget), returns, returns)


def solve(job: Solving, roster: Roster, most: Amount, should_stop: Callable[[], bool]) -> JobOutcome:
    """Make at least one of the job's iterations, and no more once they have used up `most`."""
    done, budget = NOTHING, most.within(Amount(batches=job.iterations))
    with job.solver.running():
        while not (done.batches and (budget.minus(done).spent or should_stop())):
            done = done.plus(Amount(*job.solver.iterate(), 1))
    policies = job.solver.policies()
    roster.add_result(policies, policies)
    return JobOutcome(job, done)
