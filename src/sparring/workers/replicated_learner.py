"""A learner inside a job worker, placed on its device, with any further replicas in separate processes."""

from __future__ import annotations

import contextlib
import datetime
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sparring import clock
from sparring.errors import Error
from sparring.lazy import torch
from sparring.learners.contract import Experience, Learner
from sparring.ops import threads
from sparring.policies import placement
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.placement import CPU, Placement
from sparring.policies.torch_view import TorchView
from sparring.runtimes.contract import Call, Reply, RuntimeOptions, ShouldStop, WorkerLost
from sparring.runtimes.process import Process
from sparring.workers.messages import LearnerRequest, Saved

#: A replica that hangs also blocks its job worker, which the driver watches. So gloo's timeout should never fire.
_GLOO_TIMEOUT = datetime.timedelta(days=7)
_RENDEZVOUS_TIMEOUT = datetime.timedelta(minutes=1)


class Rank(NamedTuple):
    """A replica's place in its group. The replicas find each other through a file."""

    replica: int = 0
    replicas: int = 1
    rendezvous_file: str = ""


class Replica:
    def __init__(self, should_stop: ShouldStop) -> None:
        self.placement = CPU

    def ready(self) -> None:
        _ = torch.distributed

    def build(self, request: LearnerRequest, seed: int, worker_index: int, rank: Rank) -> None:
        """Job workers, and the replicas of each, take the visible GPUs in turn."""
        assert request.init and request.policy  # noqa: PT018
        context, device, state, stores = request.init
        if device == "cuda":
            device = _usable_gpu(worker_index * rank.replicas + rank.replica, request.policy)
        self.placement = Placement(device, _process_group(rank) if rank.replicas > 1 else None)
        with placement.using(self.placement):
            self.learner: Learner = request.learner.cls(self._options(request), request.policy, seed, context)
            if state:
                self.learner.restore(state)
        for name, store in self.learner.stores().items():
            if name in stores:
                store.restore(stores[name])

    def prepare(self, request: LearnerRequest) -> None:
        self.learner.options = self._options(request)
        self.learner.add_snapshots(request.snapshots)
        if request.restart and request.policy:
            self.learner.restart(request.policy)

    def learn(self, experience: Experience) -> Mapping[str, float]:
        if self.placement == CPU:
            return self.learner.learn(experience)
        # Replicas must add up their gradients in one order, so no other thread may take part.
        with placement.using(self.placement), threads.using(1), torch.autograd.set_multithreading_enabled(False):
            return self.learner.learn(experience)

    def close(self) -> None:
        self.placement = CPU

    def _options(self, request: LearnerRequest) -> Any:
        """The fused kernels run only on the CPU and with one replica."""
        options = request.learner.options
        return options if self.placement == CPU else options.model_copy(update={"fused": False})


class _ChildReplica(Replica):
    """A replica that fails replies with its error and then exits, since the others would wait for its gradients."""

    def build(self, request: LearnerRequest, seed: int, worker_index: int, rank: Rank) -> None:
        with self._exiting_on_error():
            super().build(request, seed, worker_index, rank)

    def learn(self, experience: Experience) -> Mapping[str, float]:
        with self._exiting_on_error():
            return super().learn(experience)

    @contextlib.contextmanager
    def _exiting_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            threading.Timer(1, os._exit, [1]).start()
            raise


class ReplicatedLearner:
    def __init__(self, request: LearnerRequest, seed: int, worker_index: int, should_stop: ShouldStop) -> None:
        count = getattr(request.learner.options, "replicas", 1)
        self._local, self._children = Replica(should_stop), list[int]()
        self._runtime = Process(RuntimeOptions(hang_seconds=None), should_stop, lambda _: None)
        with clock.starting_up(), contextlib.ExitStack() as undo:
            undo.callback(self.close)
            if count == 1:
                self._local.build(request, seed, worker_index, Rank())
            else:
                self._make_replicas(request, seed, worker_index, count)
            undo.pop_all()

    @property
    def learner(self) -> Learner:
        return self._local.learner

    @property
    def device(self) -> str:
        return self._local.placement.device

    def prepare(self, request: LearnerRequest) -> None:
        with self._mirrored("prepare", request._replace(init=None)):
            self._local.prepare(request)

    def learn(self, experience: Experience) -> Mapping[str, float]:
        with self._mirrored("learn", experience):
            return self._local.learn(experience)

    def stores(self) -> Saved:
        return {name: store.state() for name, store in self.learner.stores().items()}

    def close(self) -> None:
        self._runtime.close()

    def _make_replicas(self, request: LearnerRequest, seed: int, worker_index: int, count: int) -> None:
        self._children = [self._runtime.spawn(_ChildReplica) for _ in range(count - 1)]
        with self._mirrored("ready"):
            self._local.ready()
        with tempfile.TemporaryDirectory() as folder:
            first, *ranks = (Rank(index, count, str(Path(folder, "rendezvous"))) for index in range(count))
            children = zip(self._children, ranks, strict=True)
            calls = [Call(child, "build", (request, seed, worker_index, rank)) for child, rank in children]
            with self._alongside(self._runtime.submit(calls)):
                self._local.build(request, seed, worker_index, first)

    def _mirrored(self, method: str, *arguments: Any) -> contextlib.AbstractContextManager[None]:
        """Have the child replicas make this call while the local one runs the body of the `with`."""
        return self._alongside(self._runtime.submit([Call(child, method, arguments) for child in self._children]))

    @contextlib.contextmanager
    def _alongside(self, replies: list[Reply]) -> Iterator[None]:
        """Wait for the replies after the body of the `with`. If a replica is lost, so is this whole worker."""
        if not replies:
            yield
            return
        from sparring.policies.nets.device_forward import ReplicaLost

        try:
            yield
        except ReplicaLost as error:
            # If a child replica raised a different error, that is the cause, and waiting raises it.
            with contextlib.suppress(ReplicaLost):
                self._runtime.wait(replies, first=True)
            raise WorkerLost(str(error)) from error
        self._runtime.wait(replies)
        for reply in replies:
            if reply.lost:
                raise WorkerLost(f"its replica, {reply.lost}")


def _usable_gpu(preferred: int, policy: NetworkPolicy) -> str:
    """Return the first GPU that can run the policy, starting from the preferred one, or else the CPU.

    A GPU that torch counts may be full, taken or too old for this torch, and a Ray node may have a CPU-only torch. The
    user's module may make a tensor on the CPU.
    """
    count, reason = torch.cuda.device_count(), "torch finds none"
    for device in (f"cuda:{(preferred + offset) % count}" for offset in range(count)):
        try:
            for network in policy.networks:
                view = TorchView(network.model, network.weights, learns=False, placement=Placement(device))
                view.step(network.blank(), network.scaling())
        except (RuntimeError, AssertionError, Error) as error:
            reason = str(error).partition("\n")[0]
        else:
            return device
    print(f"No GPU on {socket.gethostname()} can be used ({reason}), so its learner runs on the CPU.", file=sys.stderr)
    return CPU.device


def _process_group(rank: Rank) -> Any:
    """Make a separate process group on loopback, so that one job worker can hold several replicated learners."""
    from sparring.policies.nets.device_forward import ReplicaLost

    distributed: Any = torch.distributed
    gloo, store = distributed.ProcessGroupGloo, distributed.FileStore(rank.rendezvous_file, rank.replicas)
    options = gloo._Options()
    options._devices, options._timeout = [gloo.create_device(hostname="127.0.0.1")], _RENDEZVOUS_TIMEOUT
    try:
        group = gloo(store, rank.replica, rank.replicas, options)
    except RuntimeError as error:
        raise ReplicaLost("the replicas of its learner could not connect to each other") from error
    group.set_timeout(_GLOO_TIMEOUT)
    return group
