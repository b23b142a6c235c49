"""Kills the workers that are still there some seconds after their driver has died.

A worker leaves by itself when its driver goes, unless native code has it stuck. This script is the
backstop for that, and for any process that an environment started. It reads the workers' process groups
from standard input, which closes when the driver dies. A negative one takes its group off the list, since
that number may be used again. It imports nothing of the project's.
"""

import os
import signal
import sys
import time


def _signal(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True


def main() -> None:
    groups: list[int] = []
    for number in map(int, sys.stdin):
        groups = [*groups, number] if number > 0 else [group for group in groups if group != -number]
    deadline = time.monotonic() + float(sys.argv[1])
    while (groups := [group for group in groups if _signal(group, 0)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    for group in groups:
        _signal(group, signal.SIGKILL)


if __name__ == "__main__":
    main()
