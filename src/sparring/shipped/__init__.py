"""Trained strategies that ship in the package. Each is an export of what `sparring train RECIPE seed=SEED` made."""

from pathlib import Path
from typing import NamedTuple


class Shipped(NamedTuple):
    name: str
    recipe: str
    seed: int
    summary: str

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.safetensors")

    @property
    def command(self) -> str:
        return f"sparring train {self.recipe} seed={self.seed}"


SHIPPED = {
    strategy.name: strategy
    for strategy in (
        Shipped("connect-four", "connect-four-alphazero", 0, "AlphaZero's network for Connect Four, with its levels."),
        Shipped("leduc", "leduc-mmd", 0, "Magnetic mirror descent on Leduc poker."),
        Shipped("slimevolley", "slimevolley-league", 0, "The main agent of a league on Slime Volleyball."),
    )
}
