"""Kuhn poker as a class of rules, whose object is the state of one game.

sparring train env=examples/kuhn_rules.py:Kuhn method=cfr
"""

import numpy as np

CHANCE, PASS, BET = -1, 0, 1


class Kuhn:
    num_players, num_actions = 2, 2

    def __init__(self):
        self.cards, self.moves = [], []

    def current_player(self):
        return CHANCE if len(self.cards) < 2 else len(self.moves) % 2

    def chance_outcomes(self):
        deck = [card for card in range(3) if card not in self.cards]
        return [(card, 1 / len(deck)) for card in deck]

    def legal_actions(self):
        return [PASS, BET]

    def apply_action(self, action):
        (self.cards if len(self.cards) < 2 else self.moves).append(action)

    def is_terminal(self):
        return len(self.moves) >= 2 and self.moves != [PASS, BET]

    def returns(self):
        if self.moves[-2:] == [BET, PASS]:
            first_wins, stake = len(self.moves) == 2, 1
        else:
            first_wins, stake = self.cards[0] > self.cards[1], 1 + (BET in self.moves)
        return [stake, -stake] if first_wins else [-stake, stake]

    def observation(self, player):
        """The player's seat, its card, and the moves so far."""
        observation = np.zeros(11, np.float32)
        observation[
            [player, 2 + self.cards[player], *(5 + 2 * turn + move for turn, move in enumerate(self.moves))]
        ] = 1
        return observation

    def action_name(self, player, action):
        return "bet" if action == BET else "pass"
