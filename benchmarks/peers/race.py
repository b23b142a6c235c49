"""The race's settings and its clock, shared by the runners. It imports only the standard library."""

import json
import time

ENVS, STEPS, AGENTS = 128, 25, 3
HIDDEN = (64, 64)
EPOCHS, MINIBATCHES = 4, 4
#: A step is one transition of one environment copy, however many agents act in it.
BATCH = ENVS * STEPS

LEARNING_RATE, DISCOUNT, GAE_LAMBDA, CLIP, ENTROPY, MAX_GRAD_NORM = 1e-3, 0.99, 0.95, 0.2, 0.01, 0.5
#: For MADDPG: the steps in an update, and the updates for each batch, which are one for every six steps.
REPLAY_BATCH, REPLAY_UPDATES, REPLAY_SIZE = 128, 533, 100_000


class Clock:
    """Times whole batches for about `seconds`, after a first one that is not timed."""

    def __init__(self, seconds):
        self.seconds, self.batches = seconds, 0
        self.first_update_at = self.began = None

    def finished(self, episode_return):
        """Count a batch whose updates are all done. Once time is up, print the result as JSON and give True."""
        if self.began is None:
            self.first_update_at, self.began = time.time(), time.perf_counter()
            return False
        self.batches += 1
        elapsed = time.perf_counter() - self.began
        if elapsed < self.seconds:
            return False
        rate = self.batches * BATCH / elapsed
        result = {"steps_per_second": rate, "first_update_at": self.first_update_at, "return": float(episode_return)}
        print(json.dumps(result), flush=True)
        return True
