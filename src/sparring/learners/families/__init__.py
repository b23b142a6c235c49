"""The training loops that several learners share. A learner chooses one, and the parts that go into it."""
