"""Playing games and recording what happened: the rollout loop, trajectories and their views, replay."""
