"""Running a sweep's cells in parallel on a cluster.

Each cell's driver is a process on this machine, since its folder is here. Its workers are on the nodes.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from sparring.config import layers
from sparring.config.layers import SettingsDict
from sparring.errors import Error, describe_exception
from sparring.machine import usable_cores
from sparring.rundir.code import Version, was_edited
from sparring.runtimes.contract import Call, Reply, Runtime, RuntimeOptions, ShouldStop
from sparring.runtimes.process import Process
from sparring.training import launch
from sparring.training.signals import Signals

#: A driver mostly waits, so one core here serves several.
DRIVERS_PER_CORE = 4
#: A driver that is asked to stop may first wait for its workers, and then saves.
_STOPPING_SECONDS = 15.0


class Cell(NamedTuple):
    settings: SettingsDict
    #: The user's code as it was when the sweep began.
    version: Version


def run_cell(cell: Cell, quiet: bool, trust: bool, control: launch.RunControl = launch.UNCONTROLLED) -> str | None:
    """Train one cell, and return an error message if it failed."""
    if edits := cell.version.edits(cell.version.on_disk()):
        return f"{was_edited(edits)} while the sweep ran. Undo the edit and run it again, or give another `out`."
    try:
        launch.begin(cell.settings, quiet, trust, control=control).finish()
    except Exception as error:
        return str(error) if isinstance(error, Error) else describe_exception(error)
    return None


def run_in_parallel(
    cells: Mapping[int, Cell], cluster: Runtime, trust: bool, on_start: Callable[[int], None]
) -> Iterator[tuple[int, str | None]]:
    """Yield each cell's index and error message as it ends. The cells that run at once share the cluster evenly."""
    signals, waiting, idle = Signals(), deque(cells), list[int]()
    drivers = Process(RuntimeOptions(hang_seconds=None), signals.should_stop, lambda _: None, cluster.quiet)
    drivers.stop_seconds = _STOPPING_SECONDS
    running: dict[Reply, tuple[int, int]] = {}  # the cell's index, and its driver
    with signals.caught(), contextlib.closing(drivers):
        while running or (waiting and not signals.should_stop()):
            parallel = min(len(waiting) + len(running), cluster.capacity, DRIVERS_PER_CORE * usable_cores())
            while waiting and len(running) < parallel and not signals.should_stop():
                index = waiting.popleft()
                on_start(index)
                workers = max(1, cluster.capacity // parallel)
                settings = layers.merge(cells[index].settings, {"runtime": {"workers": workers}})
                driver = idle.pop() if idle else drivers.spawn(_Driver, cluster.cluster_connector())
                arguments = cells[index]._replace(settings=settings), trust, not cluster.quiet
                running[drivers.submit([Call(driver, "run", arguments)])[0]] = index, driver
            drivers.wait(running, first=True)
            for reply in [reply for reply in running if reply.done]:
                index, driver = running.pop(reply)
                if not reply.lost:
                    idle.append(driver)
                if not signals.should_stop():
                    yield index, f"its driver, {reply.lost}." if reply.lost else reply.value
    if signals.should_stop():
        raise signals.exception()


class _Driver:
    def __init__(self, should_stop: ShouldStop, enter: Callable[[], None]) -> None:
        self._should_stop = should_stop
        enter()

    def run(self, cell: Cell, trust: bool, listens: bool) -> str | None:
        with contextlib.suppress(SystemExit):
            return run_cell(cell, True, trust, launch.RunControl(self._should_stop, listens))
        return "it was stopped."

    def close(self) -> None:
        """There is nothing to close, since each cell closes its run."""
