"""Workers in processes of their own, on this machine.

A worker is a new interpreter that runs `worker.py`. Unlike `multiprocessing`, that never imports the user's
script again, so the script needs no `__main__` guard. Calls and arrays travel over a socket pair, so nothing
depends on the size of /dev/shm, and nothing is left behind by a kill.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing import connection
from pathlib import Path
from typing import Any

import cloudpickle

from sparring import options
from sparring.errors import ConfigError, Error
from sparring.options import option
from sparring.runtimes.contract import Call, Hurry, Runtime
from sparring.runtimes.cores import ONE_THREAD, usable_cores

#: How long a worker has to close its environments before it is killed.
GRACE_SECONDS = 4.0
_SILENCE_SECONDS = 120.0
_WORKER = "import sys; sys.path[:] = sys.argv[2:]; from sparring.runtimes.worker import serve; serve(int(sys.argv[1]))"


class Process(Runtime):
    """Run independent jobs side by side, and feed a job on a costly environment from several workers."""

    class Options(options.Options):
        workers: int | None = option(None, "Worker processes; null is one for each usable core.", ge=1, le=4096)

    def __init__(self, options: Options, hurry: Hurry, notify: Callable[[str], None], quiet: bool = False) -> None:
        super().__init__(options, hurry, notify, quiet)
        self.capacity = options.workers or usable_cores()
        self._workers: list[_Worker] = []
        self._reaper: subprocess.Popen[bytes] | None = None

    def spawn(self, factory: Callable[..., Any], *arguments: Any) -> int:
        if self._reaper is None:
            command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")), str(GRACE_SECONDS)]
            self._reaper = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
            )
        self._workers.append(worker := _Worker(self.quiet))
        assert self._reaper.stdin
        self._reaper.stdin.write(f"{worker.process.pid}\n".encode())
        worker.send(_pack((factory, arguments)))
        return len(self._workers) - 1

    def submit(self, calls: Sequence[Call]) -> Callable[[], list[Any]]:
        awaited: dict[_Worker, deque[int]] = {}
        # All are packed first: a worker that wakes may take this core, and hold up the calls after its own.
        packed = [_pack((call.method, call.arguments)) for call in calls]
        for number, call in enumerate(calls):
            self._workers[call.worker].send(packed[number])
            awaited.setdefault(self._workers[call.worker], deque()).append(number)
        return lambda: self._wait(awaited, len(calls))

    def _wait(self, awaited: dict[_Worker, deque[int]], count: int) -> list[Any]:
        results: list[Any] = [None] * count
        heard = reported = time.monotonic()
        while busy := [worker for worker, numbers in awaited.items() if numbers]:
            for worker in busy if self.hurry() else ():
                worker.hurry()
            ready = connection.wait([worker.pipe for worker in busy], timeout=0.1)
            for worker in busy:
                # A child of the user's environment may hold a dead worker's socket open.
                if worker.pipe in ready or worker.process.poll() is not None:
                    results[awaited[worker].popleft()] = worker.receive()
                    heard = reported = time.monotonic()
            if time.monotonic() - reported > _SILENCE_SECONDS:
                reported, pids = time.monotonic(), ", ".join(str(worker.process.pid) for worker in busy)
                self.notify(f"Still waiting for worker process {pids}, after {reported - heard:.0f} s.")
        return results

    def close(self) -> None:
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.pipe.close()
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            for worker in workers:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.process.wait(max(0, deadline - time.monotonic()))
        finally:
            for worker in workers:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(worker.process.pid, signal.SIGKILL)
                worker.process.wait()
            if self._reaper:
                self._reaper.kill()
                self._reaper.communicate()
                self._reaper = None


def _pack(message: Any) -> bytes:
    try:
        return cloudpickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError) as error:
        raise ConfigError(
            f"an object in the settings cannot be sent to a worker ({error}). Name it as file.py:attr, or use "
            "runtime=inline."
        ) from error


class _Worker:
    def __init__(self, quiet: bool) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, a worker is spared the Ctrl-C that asks the driver to save.
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _WORKER, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if quiet else 2,
                pass_fds=[theirs.fileno()],
                env=os.environ | ONE_THREAD,
                start_new_session=True,
            )
        ours.setblocking(True)
        self.pipe = connection.Connection(ours.detach())
        self._hurried = False

    def send(self, content: bytes) -> None:
        # If the worker has died, the wait says how.
        with contextlib.suppress(ConnectionError):
            self.pipe.send_bytes(content)

    def hurry(self) -> None:
        if not self._hurried:
            self._hurried = True
            with contextlib.suppress(ConnectionError):
                self.pipe.send_bytes(b"")

    def receive(self) -> Any:
        try:
            content = self.pipe.recv_bytes() if self.pipe.poll() else None
        except (EOFError, OSError):
            content = None
        if content is None:
            raise Error(f"worker process {self.process.pid} {self._fate()}.")
        result, error = pickle.loads(content)
        if error:
            raise error
        return result

    def _fate(self) -> str:
        try:
            status = self.process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if status >= 0:
            return f"exited with status {status}"
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        return f"was killed by signal {-status} ({signal.strsignal(-status)}){hint}"
