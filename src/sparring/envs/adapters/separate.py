"""Isolating the copies of an environment that share state, with deep copies or with a process for each."""

from __future__ import annotations

import contextlib
import functools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cloudpickle
import numpy as np

from sparring.envs.adapters.recognize import PythonEnvFactory
from sparring.envs.adapters.subprocess_proxy import SubprocessEnvError, SubprocessProxy
from sparring.envs.contract import Env, EnvFactory, Frame
from sparring.envs.forward_models.contract import ForwardModel
from sparring.envs.random_play import open_smallest
from sparring.envs.renderer import Renderer
from sparring.envs.shared_state import SAME_OBJECT, find_sharing
from sparring.envs.simulators.contract import Simulator
from sparring.envs.user_objects import unwrapped
from sparring.errors import EnvError, NoTree
from sparring.ops.arrays import Array, Floats, Seeds

_ADVICE = "Make a new object for each copy, and keep all of its state on `self`, set in __init__ or reset."
_NO_BRANCHING = f"its copies share state. {_ADVICE.rstrip('.')}"
#: The batch that has a copy open in this process, if any. A second copy here would share its state.
_open_here: list[Env] = []


def isolate_copies(name: str, factory: PythonEnvFactory) -> EnvFactory:
    """Return `factory` if its copies are independent, and otherwise a factory that isolates them."""
    if not (evidence := find_sharing(factory)):
        return factory
    if evidence == SAME_OBJECT and _are_independent(deep_copied := factory.deep_copied()):
        note = "Its factory returns the same object every time, so each copy is a deep copy."
        deep_copied.notes = [*factory.notes, note]
        return deep_copied
    separate = SeparateEnvFactory(factory, f"the copies of env '{name}' share state: {evidence}")
    try:
        cloudpickle.dumps(factory)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        separate.obstacle = f"It cannot be sent to other processes to keep them apart ({error})"
        return separate
    if factory.env_multiple > 1 and _holds_several_objects(factory):
        separate.obstacle = "Those within one vector environment cannot be kept apart"
    elif find_sharing(separate):
        separate.obstacle = "They do so even in separate processes, as through a file or a server"
    return separate


def _are_independent(factory: EnvFactory) -> bool:
    try:
        factory.make(range(factory.env_multiple), None).close()
    except EnvError:
        return False
    return not find_sharing(factory)


def _holds_several_objects(factory: EnvFactory) -> bool:
    with open_smallest(factory) as env:
        return any(hasattr(unwrapped(holder), "envs") for holder in getattr(env, "objects", ()))


class SeparateEnvFactory(EnvFactory):
    def __init__(self, factory: EnvFactory, problem: str, obstacle: str | None = None) -> None:
        vars(self).update({name: value for name, value in vars(factory).items() if not name.startswith("_")})
        self.source, self._problem = factory, problem
        #: Why separate processes cannot isolate the copies, if they cannot. A single copy can still be played.
        self.obstacle = obstacle

    @property
    def warning(self) -> str:
        if self.obstacle:
            return f"{self._problem}. {self.obstacle}. {_ADVICE}"
        return f"{self._problem}. So each is stepped in a process of its own, which is slower. {_ADVICE}"

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        # A batched environment is one object for all of its copies.
        size = len(env_indices) if self.engine == "compiled" else self.env_multiple
        parts = [env_indices[start : start + size] for start in range(0, len(env_indices), size)]
        if self.obstacle and (len(parts) + len(_open_here) > 1 or self.env_multiple > 1):
            raise EnvError(self.warning)
        return _SeparateEnv(self.source, parts, time_limit)

    def simulator(self) -> Simulator:
        raise NoTree(_NO_BRANCHING)

    def forward_model(self) -> ForwardModel:
        raise NoTree(_NO_BRANCHING)

    def for_rendering(self, text: bool) -> EnvFactory:
        return SeparateEnvFactory(self.source.for_rendering(text), self._problem, self.obstacle)


class _Part:
    """Steps the copies of one user object into a frame of their own, in this process or in a child."""

    def __init__(self, factory: EnvFactory, env_indices: range, time_limit: int | None) -> None:
        self._spec, self._size, self.env = factory.spec, len(env_indices), factory.make(env_indices, time_limit)
        self._frame: Frame | None = None

    @classmethod
    def unpickled(cls, factory: bytes, env_indices: range, time_limit: int | None) -> _Part:
        return cls(pickle.loads(factory), env_indices, time_limit)

    def call(self, method: str, argument: Any, with_state: bool) -> tuple[list[Array], dict[str, Floats]]:
        """Call `reset` with seeds, or `step` with actions, and return the frame's arrays and its `info`."""
        if method == "reset" or self._frame is None:
            self._frame = Frame.allocate(self._spec, (self._size,), with_state)
            self._arrays = list(self._frame.arrays().values())
        else:
            self._frame.clear()
        getattr(self.env, method)(argument, self._frame)
        return self._arrays, self._frame.info

    def forward(self, method: str, *arguments: Any) -> Any:
        return getattr(self.env, method)(*arguments)

    def close(self) -> None:
        self.env.close()


class _LocalProxy:
    """A part in this process, behind the interface of `SubprocessProxy`."""

    def __init__(self, part: _Part) -> None:
        self.part, self.close = part, part.close

    def send(self, method: str, *arguments: Any) -> None:
        self._call = functools.partial(getattr(self.part, method), *arguments)

    def receive(self) -> Any:
        return self._call()


class _SeparateEnv(Env):
    def __init__(self, factory: EnvFactory, parts: Sequence[range], time_limit: int | None) -> None:
        self._size = len(parts[0])
        self._rows = [slice(index * self._size, (index + 1) * self._size) for index in range(len(parts))]
        self._parts: list[SubprocessProxy | _LocalProxy] = []
        remote = parts if _open_here else parts[1:]
        pickled = cloudpickle.dumps(factory) if remote else b""
        try:
            if not _open_here:
                self._parts.append(_LocalProxy(_Part(factory, parts[0], time_limit)))
                _open_here.append(self)
            makers = [functools.partial(_Part.unpickled, pickled, env_indices, time_limit) for env_indices in remote]
            with ThreadPoolExecutor() as pool:
                launches = [pool.submit(SubprocessProxy, maker) for maker in makers]
            # Every process that started is recorded before a failure is raised, so that all of them are closed.
            self._parts += [launch.result() for launch in launches if not launch.exception()]
            with _reporting_subprocess_errors():
                for launch in launches:
                    launch.result()
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._fill(frame, "reset", [seeds[rows] for rows in self._rows])

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        self._fill(frame, "step", [[group[rows] for group in actions] for rows in self._rows])

    def infos(self, env_index: int) -> Mapping[str, Any]:
        part = self._parts[env_index // self._size]
        with _reporting_subprocess_errors():
            part.send("forward", "infos", env_index % self._size)
            return part.receive()

    def save(self) -> dict[str, Any] | None:
        # Only a batched environment can be saved, and it is always a single part.
        return self._forward("save")[0] if len(self._parts) == 1 else None

    def restore(self, state: dict[str, Any]) -> None:
        self._forward("restore", state)

    def tolerate_failures(self, in_a_row: int) -> None:
        self._forward("tolerate_failures", in_a_row)

    def tolerated_failures(self) -> list[str]:
        return [message for messages in self._forward("tolerated_failures") for message in messages]

    def renderer(self) -> Renderer:
        first = self._parts[0]
        return first.part.env.renderer() if isinstance(first, _LocalProxy) else Renderer()

    def close(self) -> None:
        if self in _open_here:
            _open_here.clear()
        with contextlib.ExitStack() as closing:
            while self._parts:
                closing.callback(self._parts.pop().close)

    def _forward(self, method: str, *arguments: Any) -> list[Any]:
        return self._call_all("forward", [(method, *arguments)] * len(self._parts))

    def _call_all(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call all parts at once. Every answer is read even if one part fails, so that none is left in a pipe."""
        answers, errors = [], []
        with _reporting_subprocess_errors():
            for part, part_arguments in zip(self._parts, arguments, strict=True):
                part.send(method, *part_arguments)
            for part in self._parts:
                try:
                    answers.append(part.receive())
                except EnvError as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        return answers

    def _fill(self, frame: Frame, method: str, arguments: Sequence[Any]) -> None:
        with_state = bool(frame.state.shape[-1])
        answers = self._call_all("call", [(method, argument, with_state) for argument in arguments])
        for index, target in enumerate(frame.arrays().values()):
            np.concatenate([arrays[index] for arrays, _ in answers], out=target)
        for rows, (_, info) in zip(self._rows, answers, strict=True):
            for name, values in info.items():
                frame.info.setdefault(name, np.full((len(frame.ended), *values.shape[1:]), np.nan))[rows] = values


@contextlib.contextmanager
def _reporting_subprocess_errors() -> Iterator[None]:
    try:
        yield
    except SubprocessEnvError as error:
        raise EnvError(f"a copy of the environment failed in its own process: {error}") from None
