"""The runtime that runs workers as actors on a Ray cluster.

A worker reserves a CPU if one is free. If none is, and the run already has workers, it starts without one. A run's
workers are not all busy at once, and this way a run never waits for CPUs that it holds itself.
"""

from __future__ import annotations

import functools
import itertools
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pydantic

from sparring.errors import ConfigError, missing_file, user_path
from sparring.machine import usable_cores
from sparring.options import option
from sparring.runtimes.cluster import Cluster, require_ray
from sparring.runtimes.code_bundle import CodeBundle
from sparring.runtimes.contract import RuntimeOptions
from sparring.runtimes.ray_actor import RayActor, installed_version
from sparring.runtimes.reaper import GRACE_SECONDS
from sparring.runtimes.remote import Remote, WorkerConnection

#: Calls in this concurrency group get a separate thread, which leaves the main thread to the user's code.
_SYSTEM_GROUP = "_ray_system"
#: A worker that Ray has not placed by then is reported, or is started without reserving a CPU.
_PLACEMENT_SECONDS = 15.0
_REPORT_SECONDS = 60.0
#: The time that Ray may take to update its count of free resources.
_COUNTING_SECONDS = 1.0


class Ray(Remote):
    """Run on a Ray cluster, whose nodes need no shared files and may come and go."""

    class Options(RuntimeOptions):
        address: str | None = option(None, "The cluster's HOST:PORT, or auto. Null starts Ray on this machine.")
        files: tuple[str, ...] = option((), "Data files and folders that travel to the nodes with your code.")

        @pydantic.field_validator("address")
        @classmethod
        def _host_and_port(cls, value: str | None) -> str | None:
            host, _, port = (value or "").rpartition(":")
            if value not in (None, "auto") and not (host and "/" not in host and port.isdigit() and int(port) < 2**16):
                raise ValueError("should be auto or the head's HOST:PORT, such as 10.0.0.1:6379, and run on a node")
            return value

        @pydantic.field_validator("files", mode="before")
        @classmethod
        def _pin_paths(cls, value: Any) -> Any:
            paths = value if isinstance(value, list | tuple) else [value]
            return [os.path.normpath(user_path(p).absolute()) if isinstance(p, str | os.PathLike) else p for p in paths]

    #: A worker that waits for free resources has not hung.
    start_up_seconds = math.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ray()
        self._files = list(map(Path, self.options.files))
        if RayActor.bundle is None and (missing := [path for path in self._files if not path.exists()]):
            raise missing_file("in runtime.files,", missing[0])
        #: For each result that is on its way: its actor, and the function to call when it is ready.
        self._pending: dict[Any, tuple[_ActorConnection, Callable[[], None]]] = {}
        self._placements, self._reported_cpus = itertools.count(), -1
        self._free_cpus, self._counted_at, self._lost_at, self._wait_reported_at = 0.0, -math.inf, -math.inf, -math.inf

    @functools.cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.options.address, self.options.workers or usable_cores())

    @property
    def capacity(self) -> int:
        cpus, wanted = sum(node.cpus for node in self.cluster.nodes), self.options.workers
        if cpus != self._reported_cpus and wanted and wanted > cpus:
            self.notify(f"runtime.workers is {wanted}, but the cluster has {cpus} CPUs. More are used as nodes join.")
        elif cpus != self._reported_cpus >= 0:
            self.notify(f"The cluster now has {cpus} CPUs, on {len(self.cluster.nodes)} nodes.")
        self._reported_cpus = cpus
        return max(1, min(cpus, wanted or cpus))

    @property
    def gpus(self) -> int:
        return sum(node.gpus for node in self.cluster.nodes)

    def connect(self) -> None:
        _ = self.capacity

    def add_files(self, files: Iterable[Path]) -> None:
        self._files += files

    def cluster_connector(self) -> Callable[[], None]:
        return functools.partial(_connect, self.cluster.address, Cluster.is_local)

    def start(self, init_message: bytes, gpus: float) -> WorkerConnection:
        most_gpus = max((node.gpus for node in self.cluster.nodes), default=0)
        actor = _ActorConnection(self, init_message, gpus if gpus < 1 else min(int(gpus), max(1, most_gpus)))
        self._place(actor, reserve=self._take_cpu() or not self._holds_a_cpu())
        return actor

    def listen(self, seconds: float) -> None:
        ray, pending = self.cluster.ray, list(self._pending)
        ready, rest = ray.wait(pending, timeout=seconds)
        for result in ready + (ray.wait(rest, num_returns=len(rest), timeout=0)[0] if ready and rest else []):
            if result not in self._pending:
                continue
            actor, on_ready = self._pending.pop(result)
            try:
                on_ready()
            except ray.exceptions.RayError as error:
                if getattr(error, "actor_init_failed", False):
                    raise ConfigError(f"a node cannot start a worker. Is Sparring installed there?\n{error}") from None
                self.mark_lost(actor, _describe_loss(error))

    def watch(self) -> None:
        super().watch()
        cutoff = (now := time.monotonic()) - _PLACEMENT_SECONDS
        unplaced = [actor for actor in self._actors() if not actor.started and actor.placed_at < cutoff]
        if not unplaced or now - self._counted_at < _COUNTING_SECONDS:
            return
        self._count_free_cpus()
        if self._free_cpus < 1 and self._holds_a_cpu(started=True):
            for actor in [actor for actor in unplaced if actor.reserved]:
                self.forget(actor)
                self._place(actor, reserve=False)
        unplaced = [actor for actor in unplaced if actor.placed_at < cutoff]
        if unplaced and now - self._wait_reported_at > _REPORT_SECONDS:
            self._wait_reported_at, gpus = now, unplaced[0].gpus
            needs = f"1 CPU and {gpus:g} GPUs" if gpus else "1 CPU"
            free = f"{self._free_cpus:g} CPUs" + f" and {self.cluster.free('GPU'):g} GPUs" * bool(gpus)
            self.notify(f"Waiting for the cluster to start a worker. It needs {needs}, and {free} are free.")

    def expect(self, actor: _ActorConnection, result: Any, on_ready: Callable[[], None]) -> None:
        self._pending[result] = actor, on_ready

    def forget(self, actor: _ActorConnection) -> None:
        self.cluster.ray.kill(actor.handle)
        self._pending = {result: entry for result, entry in self._pending.items() if entry[0] is not actor}
        if actor.reserved:
            self._lost_at = time.monotonic()

    def close(self) -> None:
        if "cluster" not in vars(self):
            return
        try:
            if closing := [actor.handle.close.remote() for actor in self._actors() if actor.started]:
                self.cluster.ray.wait(closing, num_returns=len(closing), timeout=GRACE_SECONDS)
        finally:
            self._pending.clear()
            for actor in self._actors():
                self.mark_lost(actor, "was closed")
            vars(self).pop("_bundle", None)
            vars(self).pop("cluster").leave()

    @functools.cached_property
    def _bundle(self) -> Any:
        return RayActor.bundle or self.cluster.ray.put(
            CodeBundle.empty() if Cluster.is_local else CodeBundle.of(self._files)
        )

    @functools.cached_property
    def _actor_class(self) -> Any:
        return self.cluster.ray.remote(RayActor)

    def _actors(self) -> list[_ActorConnection]:
        return [actor for actor in self._connections if isinstance(actor, _ActorConnection) and not actor.lost]

    def _holds_a_cpu(self, started: bool = False) -> bool:
        """Return whether this process is an actor or has reserved a CPU for one, which must be running if `started`."""
        reserving = [actor for actor in self._actors() if actor.reserved and (actor.started or not started)]
        return RayActor.bundle is not None or bool(reserving)

    def _count_free_cpus(self) -> None:
        self._free_cpus, self._counted_at = self.cluster.free("CPU"), time.monotonic()

    def _take_cpu(self) -> bool:
        """Count one more CPU as taken, and return whether one was free.

        Ray updates its count with a delay, so this allows for the CPUs that were just taken or given back.
        """
        if time.monotonic() - self._counted_at > _COUNTING_SECONDS:
            self._count_free_cpus()
        while self._free_cpus < 1 and time.monotonic() - self._lost_at < _COUNTING_SECONDS:
            time.sleep(_COUNTING_SECONDS / 10)
            self._count_free_cpus()
        self._free_cpus, self._counted_at = self._free_cpus - 1, time.monotonic()
        return self._free_cpus >= 0

    def _place(self, actor: _ActorConnection, reserve: bool) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        options: dict[str, Any] = {"num_cpus": int(reserve), "num_gpus": actor.gpus}
        # Actors go round the CPUs, with the nodes interleaved, so that each node's load is in proportion to its size.
        cpus = sorted((cpu / node.cpus, node.id) for node in self.cluster.nodes for cpu in range(node.cpus))
        if cpus and not reserve:
            node = cpus[(os.getpid() + next(self._placements)) % len(cpus)][1]
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(node, soft=True)
        arguments = actor.init_message, [self._bundle], installed_version(), self.quiet
        actor.attach(self._actor_class.options(**options).remote(*arguments), reserve)


class _ActorConnection(WorkerConnection):
    name = "a worker that was starting"

    def __init__(self, runtime: Ray, init_message: bytes, gpus: float) -> None:
        super().__init__()
        self._runtime, self._get, self.init_message, self.gpus = runtime, runtime.cluster.ray.get, init_message, gpus
        #: The messages sent before the actor started. They are sent again if it is placed elsewhere.
        self._unconfirmed: list[bytes] = []
        self._answers: deque[Any] = deque()

    def attach(self, handle: Any, reserved: bool) -> None:
        self.handle, self.reserved, self.placed_at = handle, reserved, time.monotonic()
        unconfirmed, self._unconfirmed, self._answers, self.stop_requested = self._unconfirmed, [], deque(), False
        heartbeats = handle.heartbeats.options(concurrency_group=_SYSTEM_GROUP)
        self._heartbeats = heartbeats.remote(self._runtime.heartbeat_seconds)
        self._runtime.expect(self, self._heartbeats, self._on_heartbeat)
        self._runtime.expect(self, name := handle.name.remote(), lambda: self._on_started(self._get(name)))
        for message in unconfirmed:
            self.send(message)

    def send(self, message: bytes) -> None:
        if not self.started:
            self._unconfirmed.append(message)
        self._answers.append(self.handle.answer.remote(message))
        if len(self._answers) == 1:
            self._runtime.expect(self, self._answers[0], self._on_answer)

    def request_stop(self) -> None:
        self._runtime.cluster.ray.cancel(self._heartbeats, recursive=False)

    def request_heartbeat(self) -> None:
        """A started actor sends heartbeats without being asked. None is expected from one that has not started."""
        if not self.started:
            self.heartbeat_requested_at = None

    def kill(self) -> None:
        self._runtime.forget(self)

    def _on_started(self, name: str) -> None:
        self.name, self.started, self._unconfirmed = name, True, []

    def _on_heartbeat(self) -> None:
        if not self.stop_requested and (heartbeat := next(self._heartbeats, None)):
            self._runtime.expect(self, self._heartbeats, self._on_heartbeat)
            self._runtime.on_heartbeat(self, self._get(heartbeat))

    def _on_answer(self) -> None:
        """Answers are taken one at a time, since Ray may deliver them in any order."""
        answer = self._get(self._answers.popleft())
        if self._answers:
            self._runtime.expect(self, self._answers[0], self._on_answer)
        self._runtime.answered(self, answer)


def _describe_loss(error: Exception) -> str:
    text = str(error)
    if any(words in text for words in ("node has died", "node was terminated", "Node is dead")):
        return "was lost with its node"
    if "running low on memory" in text:
        return "was killed by Ray for lack of memory"
    return "could not be reached" if type(error).__name__ == "ActorUnavailableError" else "crashed or was killed"


def _connect(address: str, is_local: bool) -> None:
    Cluster(address, 0)
    Cluster.is_local = is_local
