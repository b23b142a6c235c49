"""`rware/TASK`: the Multi-Robot Warehouse (Papoudakis et al., 2021). Any task that the package registers will do."""

from __future__ import annotations

from sparring.envs.suites import gridworlds

METRIC = gridworlds.METRIC


def names() -> list[str]:
    sizes, levels = ("tiny", "small", "medium", "large"), ("-easy", "", "-hard")
    return [f"rware-{size}-{agents}ag{level}-v2" for size in sizes for agents in (2, 4) for level in levels]


class Warehouse(gridworlds.Gridworld):
    suite, package, prefix = "rware", "rware", "rware-"

    def is_decided(self) -> bool:
        """Only a limit ends an episode."""
        return False


open_env = Warehouse.open
