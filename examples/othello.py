"""Othello on a 6×6 board, as an ordinary PettingZoo game in plain Python.

A move must flank a line of the opponent's discs, which are then turned. A player who cannot move is skipped, and
whoever has more discs when neither can move wins.

    sparring train env=examples/othello.py:Othello learner=alphazero stop.seconds=1800 out=runs/othello
    sparring play runs/othello+search=200 --trust
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

import sparring

SIDE = 6
DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


def ray(cell, down, right):
    """The cells from one, which is left out, to the edge of the board."""
    steps = ((cell // SIDE + down * n, cell % SIDE + right * n) for n in range(1, SIDE))
    return [row * SIDE + column for row, column in steps if 0 <= row < SIDE and 0 <= column < SIDE]


RAYS = [[cells for way in DIRECTIONS if len(cells := ray(cell, *way)) > 1] for cell in range(SIDE * SIDE)]


def flips(board, colour, cell):
    """The discs that `colour`, which is 1 or -1, would turn by playing on an empty cell."""
    turned = []
    for cells in RAYS[cell]:
        if board[cells[0]] == -colour:
            for count, other in enumerate(cells):
                if board[other] != -colour:
                    turned += cells[:count] if board[other] else ()
                    break
    return turned


def moves(board, colour):
    return [cell for cell, disc in enumerate(board) if not disc and flips(board, colour, cell)]


class Othello(AECEnv):
    metadata = {"name": "othello"}  # noqa: RUF012
    possible_agents = ("black", "white")
    perfect_information = open_play = True
    max_utility = 1
    symmetries = sparring.square_symmetries(SIDE)

    observations = spaces.Dict(
        observation=spaces.Box(0, 1, (SIDE, SIDE, 3)), action_mask=spaces.MultiBinary(SIDE * SIDE)
    )
    actions = spaces.Discrete(SIDE * SIDE)

    def observation_space(self, agent):
        return self.observations

    def action_space(self, agent):
        return self.actions

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "black"
        self.board, middle = [0] * SIDE * SIDE, (SIDE // 2 - 1) * (SIDE + 1)
        self.board[middle : middle + 2], self.board[middle + SIDE : middle + SIDE + 2] = (-1, 1), (1, -1)
        self.legal = moves(self.board, 1)
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        """A player sees a plane for its own discs, one for the opponent's, and one for the empty cells."""
        colour, mask = 1 if agent == "black" else -1, np.zeros(SIDE * SIDE, np.int8)
        mask[self.legal] = agent == self.agent_selection
        planes = np.reshape(self.board, (SIDE, SIDE, 1)) == (colour, -colour, 0)
        return {"observation": planes.astype(np.float32), "action_mask": mask}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        colour = 1 if mover == "black" else -1
        for cell in [action, *flips(self.board, colour, action)]:
            self.board[cell] = colour
        if legal := moves(self.board, -colour):
            self.legal, self.agent_selection = legal, "white" if mover == "black" else "black"
            return None
        self.legal = moves(self.board, colour)
        if not self.legal:
            lead = int(np.sign(sum(self.board)))
            self.rewards, self.terminations = {"black": lead, "white": -lead}, dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        return None

    # The rest is optional, and only for `sparring watch` and `sparring play`.

    def render(self):
        rows = [" ".join(".xo"[disc] for disc in self.board[row * SIDE : (row + 1) * SIDE]) for row in range(SIDE)]
        return "\n".join([f"  {' '.join('abcdefgh'[:SIDE])}", *(f"{n} {row}" for n, row in enumerate(rows, 1))])

    def render_for(self, agent):
        return f"{self.render()}\nYou play {'x' if agent == 'black' else 'o'}."

    def action_name(self, agent, action):
        return f"{'abcdefgh'[action % SIDE]}{action // SIDE + 1}"
