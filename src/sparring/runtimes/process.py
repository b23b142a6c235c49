"""The runtime that runs each worker in a separate process on this machine.

A worker is a new interpreter that runs `worker.py`. Unlike `multiprocessing`, that never imports the user's script
again, so the script needs no `__main__` guard. Calls and arrays travel over a socket pair, so nothing depends on the
size of /dev/shm, and a kill leaves nothing behind.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

from sparring import remote_files
from sparring.machine import usable_cores
from sparring.posix import require_posix
from sparring.runtimes.channel import Channel, Kind
from sparring.runtimes.contract import WorkerLost
from sparring.runtimes.cores import ONE_THREAD
from sparring.runtimes.reaper import GRACE_SECONDS, Reaper
from sparring.runtimes.remote import TICK_SECONDS, Remote, WorkerConnection

_WORKER_COMMAND = (
    "import sys; sys.path[:] = sys.argv[2:]; from sparring.runtimes.worker import serve; serve(int(sys.argv[1]))"
)


class Process(Remote):
    """Run independent jobs side by side, and share the play of a costly environment between several workers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._workers: dict[_WorkerProcess, None] = {}
        self._reaper = Reaper()

    @functools.cached_property
    def _selector(self) -> selectors.BaseSelector:
        return selectors.PollSelector()

    @functools.cached_property
    def capacity(self) -> int:
        return self.options.workers or usable_cores()

    def connect(self) -> None:
        require_posix("starting worker processes", "With runtime=inline and no replicas, none is started.")

    def start(self, init_message: bytes, gpus: float) -> WorkerConnection:
        self.connect()
        self._workers[worker := _WorkerProcess(self)] = None
        self._selector.register(worker.channel.socket, selectors.EVENT_READ, worker)
        self._reaper.watch(worker.process.pid)
        worker.send(init_message)
        return worker

    def listen(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            with key.data.losing_on_failure():
                kind, content = key.data.channel.receive()
                if kind is Kind.CALL:
                    self.answered(key.data, content)
                else:
                    self.on_heartbeat(key.data, pickle.loads(content))

    def watch(self) -> None:
        # A child of the user's environment may hold a dead worker's socket open.
        for worker in list(self._workers):
            if worker.process.poll() is not None:
                self.mark_lost(worker, worker.describe_exit())
        super().watch()

    def kill_worker(self, worker: _WorkerProcess) -> None:
        self._selector.unregister(worker.channel.socket)
        worker.channel.socket.close()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(worker.process.pid, signal.SIGKILL)
        worker.process.wait()
        self._reaper.forget(worker.process.pid)
        del self._workers[worker]

    def close(self) -> None:
        workers, deadline = list(self._workers), time.monotonic() + GRACE_SECONDS
        try:
            for worker in workers:
                with contextlib.suppress(OSError):
                    worker.channel.socket.shutdown(socket.SHUT_RDWR)
            for worker in workers:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.process.wait(max(0, deadline - time.monotonic()))
        finally:
            for worker in workers:
                self.mark_lost(worker, "was closed")
            self._reaper.close()


class _WorkerProcess(WorkerConnection):
    def __init__(self, runtime: Process) -> None:
        super().__init__()
        parent_end, child_end = socket.socketpair()
        with child_end:
            # In a separate session, a worker does not receive the Ctrl-C that asks the driver to save.
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _WORKER_COMMAND, str(child_end.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if runtime.quiet else 2,
                pass_fds=[child_end.fileno()],
                env=os.environ | ONE_THREAD | {remote_files.VARIABLE: remote_files.root},
                start_new_session=True,
            )
        parent_end.settimeout(TICK_SECONDS)
        self._runtime, self.channel = runtime, Channel(parent_end, self._on_timeout)
        self.name = f"worker process {self.process.pid}"

    def send(self, message: bytes, kind: Kind = Kind.CALL) -> None:
        with self.losing_on_failure():
            self.channel.send(kind, message)

    def request_stop(self) -> None:
        self.send(b"", Kind.STOP)

    def request_heartbeat(self) -> None:
        self.send(b"", Kind.HEARTBEAT)

    def kill(self) -> None:
        self._runtime.kill_worker(self)

    @contextlib.contextmanager
    def losing_on_failure(self) -> Iterator[None]:
        """A worker that dies or hangs in the middle of a message is lost."""
        try:
            yield
        except OSError:
            self._runtime.mark_lost(self, self.describe_exit())
        except WorkerLost as reason:
            self._runtime.mark_lost(self, str(reason))

    def describe_exit(self) -> str:
        try:
            status = self.process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if status >= 0:
            return f"exited with status {status}"
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        return f"was killed by signal {-status} ({signal.strsignal(-status)}){hint}"

    def _on_timeout(self, ticks: int) -> None:
        if self.process.poll() is not None:
            raise ConnectionResetError
        if reason := self._runtime.reason_to_give_up(self, time.monotonic() - ticks * TICK_SECONDS):
            raise WorkerLost(reason)
