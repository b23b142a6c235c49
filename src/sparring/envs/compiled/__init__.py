"""Environments that are stepped in Numba."""
