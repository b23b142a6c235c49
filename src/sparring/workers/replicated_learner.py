"""A learner inside a job worker, placed on its device, with any further replicas in separate processes."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparring import clock
from sparring.errors import Error
from sparring.lazy import torch
from sparring.learners.contract import Experience, Learner
from sparring.ops import devices, threads
from sparring.policies import placement
from sparring.policies.placement import CPU, Placement
from sparring.policies.replicas import ReplicaLost, Replicas
from sparring.runtimes.contract import Call, Reply, RuntimeOptions, ShouldStop, WorkerLost
from sparring.runtimes.process import Process
from sparring.workers.device_choice import choose_device, choose_precision
from sparring.workers.messages import LearnerRequest, Saved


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
        context, device, precision, state, stores = request.init
        device = choose_device(device, request.learner, request.policy, worker_index * rank.replicas + rank.replica)
        replicas = Replicas(*rank)
        # A GPU and the CPU would not average the same things in the same order, so all replicas follow one to the CPU.
        if replicas.average(np.array([device == CPU.device], np.float32))[0]:
            device = CPU.device
        self.placement = Placement(device, choose_precision(precision, device), replicas)
        self._is_large = any(placement.is_large(network.model) for network in request.policy.networks)
        self._is_compiled = any(network.model.mlp or network.model.recurrent_mlp for network in request.policy.networks)
        with placement.using(self.placement), _naming_a_full_gpu(device):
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
            with placement.using(self.placement):
                self.learner.restart(request.policy)

    def learn(self, experience: Experience) -> Mapping[str, float]:
        device = self.placement.device
        with placement.using(self.placement), contextlib.ExitStack() as stack:
            # A GPU gains nothing from a second thread, and replicas must average their gradients in one order.
            if device != CPU.device or self.placement.replicas.count > 1:
                stack.enter_context(threads.using(1))
            if device != CPU.device:
                stack.enter_context(torch.autograd.set_multithreading_enabled(False))
                stack.enter_context(_naming_a_full_gpu(device))
            return self.learner.learn(experience)

    def close(self) -> None:
        self.placement = CPU

    def _options(self, request: LearnerRequest) -> Any:
        """The fused kernels run on the CPU in float32. In bfloat16, only a small MLP stays with them."""
        device, precision, _ = self.placement
        options = request.learner.options
        is_fused = device == CPU.device and (precision == "float32" or not self._is_large)
        if is_fused and precision != "float32" and self._is_compiled and getattr(options, "fused", False):
            print(
                "A small network learns in the float32 kernels. For bfloat16, give learner.fused=false.",
                file=sys.stderr,
            )
        return options if is_fused else options.model_copy(update={"fused": False})


class _ChildReplica(Replica):
    """A replica that fails replies with its error and then exits, since the others would wait for its gradients."""

    def build(self, request: LearnerRequest, seed: int, worker_index: int, rank: Rank) -> None:
        with self._exiting_on_error():
            super().build(request, seed, worker_index, rank)

    def learn(self, experience: Experience) -> Mapping[str, float]:
        with self._exiting_on_error(), devices.deferring_reads():
            return devices.to_host(super().learn(experience))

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
        return devices.to_host({name: store.state() for name, store in self.learner.stores().items()})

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


@contextlib.contextmanager
def _naming_a_full_gpu(device: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if device == CPU.device or not isinstance(error, torch.OutOfMemoryError):
            raise
        raise Error(
            f"the GPU '{device}' is out of memory. It holds the learner's batch and its replay buffer, so lower "
            "rollout.envs or learner.replay_size, or use device=cpu."
        ) from error
