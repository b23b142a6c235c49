"""The race's settings and its clock, shared by the runners. It imports only the standard library."""

import collections
import json
import time

ENVS, STEPS, AGENTS = 128, 25, 3
HIDDEN, GRU_UNITS = (64, 64), 64
EPOCHS, MINIBATCHES = 4, 4
#: A step is one transition of one environment copy, however many agents act in it.
BATCH = ENVS * STEPS

LEARNING_RATE, DISCOUNT, GAE_LAMBDA, CLIP, ENTROPY, MAX_GRAD_NORM = 1e-3, 0.99, 0.95, 0.2, 0.01, 0.5
#: A run's return is each agent's mean over the episodes of this many last batches.
LAST_BATCHES = 10
#: For MADDPG: the steps in an update, and the updates for each batch, which are one for every six steps.
REPLAY_BATCH, REPLAY_UPDATES, REPLAY_SIZE = 128, 533, 100_000


class Clock:
    """Times whole batches after a first one that is not timed, until `seconds` have passed and `steps` are done."""

    def __init__(self, seconds, steps=0):
        self.seconds, self.steps, self.batches = seconds, steps, 0
        self.first_update_at = self.began = None
        self.returns = collections.deque(maxlen=LAST_BATCHES)

    def finished(self, episode_return):
        """Count a batch whose updates are all done. Once time is up, print the result as JSON and give True."""
        self.returns.append(float(episode_return))
        if self.began is None:
            self.first_update_at, self.began = time.time(), time.perf_counter()
            return False
        self.batches += 1
        elapsed = time.perf_counter() - self.began
        if elapsed < self.seconds or (self.batches + 1) * BATCH < self.steps:
            return False
        rate, mean_return = self.batches * BATCH / elapsed, sum(self.returns) / len(self.returns)
        result = {"steps_per_second": rate, "first_update_at": self.first_update_at, "return": mean_return}
        print(json.dumps(result), flush=True)
        return True
