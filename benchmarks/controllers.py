"""Scripted drivers that read only a car's observation. They show what can be reached through Sparring's adapters."""

import numpy as np

from sparring.envs.suites.smarts import ACTIONS


def metadrive_driver(observation, legal):
    """Keep to the middle of the lane at a steady speed, and brake for what the lidar sees ahead."""
    heading, speed, offset, lidar = observation[2] - 0.5, observation[3], observation[8] - 0.5, observation[-72:]
    is_blocked = lidar[[-1, 0, 1]].min() < 0.22
    throttle = -1 if is_blocked else 8 * (0.3 - speed)
    return np.float32([4 * heading + offset, throttle]).clip(-1, 1)


def smarts_driver(observation, legal):
    """Drive at half speed, and brake behind a car, or for one that will cross this car's way first."""
    cruise, times = 8, np.linspace(0, 2.5, 11)
    course = 50 * observation[4:12].reshape(4, 2)
    route = np.stack([np.interp(cruise * times, (0, 5, 10, 20), side) for side in course.T], axis=1)
    brakes = 15 * observation[0] > cruise
    for is_there, *other in observation[12:].reshape(4, 5):
        position, velocity = 50 * np.array(other[:2]), 15 * np.array(other[2:])
        gap = np.hypot(*(position + times[:, None] * velocity - route).T).min()
        heading = velocity / (np.hypot(*velocity) + 1e-6)
        if heading[0] < -0.9:
            # An oncoming car passes in the next lane, unless this one turns across it.
            gives_way = position[0] > 0 and gap < 6 and course[-1, 1] > 3
        else:
            # Of two cars that converge, the one that has the other further ahead of it gives way.
            gives_way = gap < 7 and position[0] > max(0, -position @ heading)
        brakes |= bool(is_there and gives_way)
    return ACTIONS.index("slow_down" if brakes else "keep_lane")
