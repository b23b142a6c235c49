"""Adapters from outside APIs to the batched contract."""
