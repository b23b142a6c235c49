"""Environments: the batched contract, and what brings other APIs to it."""
