"""The Python client of `env=external` and `sparring serve`. It imports neither torch nor Numba."""

from sparring.client.connection import Over, Refused, Unreachable
from sparring.client.driving import drive
from sparring.client.episodes import Client, Episode

__all__ = ["Client", "Episode", "Over", "Refused", "Unreachable", "drive"]
