"""The physics of the particle environments: discs that accelerate in a plane and collide.

A world is float64 `[body, field, env]`. The copies come last so that the loops over them use vector instructions.
Its bodies are the agents, then the landmarks, then the goals, and last `NOBODY`. A goal duplicates a landmark that is
drawn for each episode. NOBODY is observed as all zeros, and a scenario may use its force fields as scratch space.
"""

from __future__ import annotations

import math

import numpy as np

from sparring.ops.arrays import Bools, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import fold_in, uniform

# The fields. A message begins at SAID, and a body's fixed marks, such as its colour, at MARKS.
X, Y, VX, VY, FX, FY, SAID = range(7)
LONGEST_MESSAGE = 10
MARKS = SAID + LONGEST_MESSAGE
NOBODY = -1

# The columns of `traits[body, trait]`, which has a row for each agent and landmark.
SIZE, EXTENT, THRUST, TOP_SPEED, WORDS = range(5)

#: Stay, left, right, down and up.
MOVES = 5
DT, DRAG = 0.1, 0.25
STIFFNESS, SOFTNESS = 100.0, 0.001
#: Beyond this many times SOFTNESS, a softplus is within 5e-18 of max(0, x).
SOFT_ZONE = 40.0


@inner_kernel
def squared_distance(world: Floats, one: int, other: int, env: int) -> float:
    dx, dy = world[one, X, env] - world[other, X, env], world[one, Y, env] - world[other, Y, env]
    return dx * dx + dy * dy


@inner_kernel
def distance(world: Floats, one: int, other: int, env: int) -> float:
    return math.sqrt(squared_distance(world, one, other, env))


@inner_kernel
def touching(world: Floats, traits: Floats, one: int, other: int, env: int) -> bool:
    return squared_distance(world, one, other, env) < (traits[one, SIZE] + traits[other, SIZE]) ** 2


@inner_kernel
def least_distance(world: Floats, body: int, first: int, end: int, env: int) -> float:
    """How far `body` is from the nearest of the bodies in `[first, end)`."""
    least = math.inf
    for other in range(first, end):
        least = min(least, squared_distance(world, body, other, env))
    return math.sqrt(least)


@inner_kernel
def scatter(world: Floats, traits: Floats, agents: int, seeds: Seeds, starting: Bools) -> None:
    """In the `starting` copies, put every body at rest in a random place, and draw the goals."""
    placed = len(traits)
    for env in range(len(starting)):
        if not starting[env]:
            continue
        stream, seeds[env] = fold_in(seeds[env], 1), fold_in(seeds[env], 0)
        for body in range(placed):
            for axis in range(2):
                world[body, X + axis, env] = traits[body, EXTENT] * (2 * uniform(stream, 2 * body + axis) - 1)
                world[body, VX + axis, env] = 0
            for word in range(np.int64(traits[body, WORDS])):
                world[body, SAID + word, env] = 0
        for goal in range(placed, len(world) - 1):
            landmark = agents + np.int64(uniform(stream, 2 * goal) * (placed - agents))
            for field in range(world.shape[1]):
                world[goal, field, env] = world[landmark, field, env]


@inner_kernel
def apply_discrete_actions(world: Floats, traits: Floats, first: int, actions: Floats) -> None:
    """Set the forces and messages of the agents from `first` on. A choice is `word * MOVES + move`."""
    for seat in range(actions.shape[1]):
        agent = first + seat
        thrust = traits[agent, THRUST]
        for env in range(len(actions)):
            move = np.int64(actions[env, seat, 0]) % MOVES
            world[agent, FX, env] = thrust * (np.int64(move == 2) - np.int64(move == 1))
            world[agent, FY, env] = thrust * (np.int64(move == 4) - np.int64(move == 3))
        for word in range(np.int64(traits[agent, WORDS])):
            for env in range(len(actions)):
                choice = np.int64(actions[env, seat, 0])
                world[agent, SAID + word, env] = word == (choice // MOVES if thrust else choice)


@inner_kernel
def apply_continuous_actions(world: Floats, traits: Floats, first: int, actions: Floats) -> None:
    """Set the forces and messages from actions that hold a strength for each move, if any, and then for each word."""
    for seat in range(actions.shape[1]):
        agent = first + seat
        thrust, words = traits[agent, THRUST], np.int64(traits[agent, WORDS])
        for env in range(len(actions) if thrust else 0):
            world[agent, FX, env] = thrust * (actions[env, seat, 2] - actions[env, seat, 1])
            world[agent, FY, env] = thrust * (actions[env, seat, 4] - actions[env, seat, 3])
        for word in range(words):
            for env in range(len(actions)):
                world[agent, SAID + word, env] = actions[env, seat, word - words]


@inner_kernel
def advance(world: Floats, traits: Floats, contacts: Ints) -> None:
    """Simulate one time step. `contacts[pair, 2]` lists the bodies that can bump into each other."""
    for pair in range(len(contacts)):
        one, other = contacts[pair, 0], contacts[pair, 1]
        contact_distance = traits[one, SIZE] + traits[other, SIZE]
        near = contact_distance + SOFT_ZONE * SOFTNESS
        for env in range(world.shape[2]):
            squared = squared_distance(world, one, other, env)
            if squared < near * near:
                apart = math.sqrt(squared)
                depth = (contact_distance - apart) / SOFTNESS
                if depth < SOFT_ZONE:
                    depth = math.log1p(math.exp(depth))
                repulsion = STIFFNESS * SOFTNESS * depth / apart
                for axis in range(2):
                    force = repulsion * (world[one, X + axis, env] - world[other, X + axis, env])
                    world[one, FX + axis, env] += force
                    # A landmark gets no force, since no action would overwrite it on the next step.
                    world[other, FX + axis, env] -= force * (traits[other, THRUST] > 0)
    for body in range(len(traits)):
        for axis in range(2 if traits[body, THRUST] else 0):
            position, velocity, forces = world[body, X + axis], world[body, VX + axis], world[body, FX + axis]
            for env in range(len(position)):
                position[env] += velocity[env] * DT
                velocity[env] = velocity[env] * (1 - DRAG) + forces[env] * DT
        top = traits[body, TOP_SPEED]
        for env in range(world.shape[2] if top < math.inf else 0):
            vx, vy = world[body, VX, env], world[body, VY, env]
            speed = math.sqrt(vx * vx + vy * vy)
            brake = top / speed if speed > top else 1.0
            world[body, VX, env], world[body, VY, env] = vx * brake, vy * brake
