"""NashConv by OpenSpiel's own code, from nothing but a strategy's public interface."""

from open_spiel.python import policy
from open_spiel.python.algorithms import exploitability, policy_aggregator


class Member(policy.Policy):
    def __init__(self, game, player, strategy):
        super().__init__(game, [player])
        self.player = strategy.player(f"player_{player}", seed=0)
        self.has_information_states = game.get_type().provides_information_state_tensor
        self.known = {}

    def action_probabilities(self, state, player_id=None):
        seat = self.player_ids[0]
        name = state.information_state_string(seat)
        if name not in self.known:
            observe = state.information_state_tensor if self.has_information_states else state.observation_tensor
            probabilities = self.player.probabilities(observe(seat), legal=state.legal_actions_mask(seat))
            self.known[name] = {action: probabilities[action] for action in state.legal_actions(seat)}
        return self.known[name]


def joint_policy(game, strategy):
    players = list(range(game.num_players()))
    mixtures = [strategy.mixture(f"player_{player}") for player in players]
    members = [[Member(game, player, one) for _, one in mixtures[player]] for player in players]
    weights = [[weight for weight, _ in mixture] for mixture in mixtures]
    return policy_aggregator.PolicyAggregator(game).aggregate(players, members, weights)


def nash_conv(game, strategy):
    return exploitability.nash_conv(game, joint_policy(game, strategy))
