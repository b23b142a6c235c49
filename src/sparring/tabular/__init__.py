"""Solvers that compute tables from a game's tree or simulator, and play no episodes."""
