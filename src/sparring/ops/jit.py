"""Numba, imported on first use, with a cache that is safe to share and never stale.

Numba's own cache misses a change in a function that a kernel calls from another file, and two processes
that fill it at once can mix up their entries. So the cache is kept in a folder named after a digest of
the package's source, and each kernel is written under a lock.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import os
import tempfile
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from sparring import clock

Function = TypeVar("Function", bound=Callable[..., Any])

_KEPT_BYTES = 2**24
_building = threading.RLock()


def kernel(function: Function) -> Function:
    """Compile `function` with Numba when it is first called, from Python or from another kernel."""
    return cast(Function, _Deferred(function, _compile))


def inner_kernel(function: Function) -> Function:
    """A kernel that allocates no array, and so can do without Numba's atomic reference counts."""
    return cast(Function, _Deferred(function, functools.partial(_compile, _nrt=False)))


def inlined(function: Function) -> Function:
    """An inner kernel that becomes part of its caller, so that a loop around it can be vectorised."""
    return cast(Function, _Deferred(function, functools.partial(_compile, _nrt=False, forceinline=True)))


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, applied when a kernel that uses it is first compiled."""
    return _Deferred(typer, _define_intrinsic)


def compiled(function: Any) -> Any:
    """Return a kernel, a function that Numba has compiled, or a plain one, in the form that a kernel can call."""
    import numba

    if isinstance(function, _Deferred):
        return function.built
    return function if numba.extending.is_jitted(function) else numba.njit(function, error_model="numpy")


@functools.cache
def specialized(kernel: Any, name: str, value: Any, cached_as: str) -> Any:
    """Return a copy of `kernel` in which the global `name` has this value, as it has in the kernels that it calls.

    The compiled copy is kept on disk only if `cached_as` is not empty. That must then identify the value.
    """
    function, scope = kernel.__wrapped__, dict(kernel.__wrapped__.__globals__)
    for called in function.__code__.co_names:
        if isinstance(scope.get(called), _Deferred) and name in scope[called].__wrapped__.__globals__:
            scope[called] = specialized(scope[called], name, value, cached_as)
    copy = types.FunctionType(function.__code__, scope | {name: value}, f"{function.__name__}_{cached_as}")
    copy.__qualname__ = copy.__name__
    return _Deferred(copy, functools.partial(kernel._build, cache=bool(cached_as)))


class _Deferred:
    def __init__(self, function: Any, build: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._build = function, build

    @functools.cached_property
    def built(self) -> Any:
        with clock.starting_up(), _building:
            return self._build(self._function)

    @functools.cached_property
    def callee(self) -> Any:
        """The form that other kernels call. It lacks the slowly compiled code that unpacks Python's arguments."""
        with clock.starting_up(), _building:
            return self._build(self._function, no_cpython_wrapper=True)

    def __call__(self, *arguments: Any) -> Any:
        return self.built(*arguments)


def _define_intrinsic(typer: Any, **_: bool) -> Any:
    import numba.extending

    return numba.extending.intrinsic(typer)


def _compile(function: Any, cache: bool = True, **flags: bool) -> Any:
    import numba

    _reuse_freed_memory()
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(scope.get(name), _Deferred) and name != function.__name__:
            scope[name] = scope[name].callee
    bound = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__)
    # The name identifies it in the cache.
    bound.__qualname__ = function.__qualname__ + "_callee" * flags.get("no_cpython_wrapper", False)

    folder = cache_folder()
    lock = (
        _lock(folder, f"{function.__module__}.{bound.__qualname__}") if folder and cache else contextlib.nullcontext()
    )
    configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        flags = {"_nrt": True, "no_cfunc_wrapper": True} | flags
        dispatcher = numba.njit(bound, cache=cache and folder is not None, nogil=True, error_model="numpy", **flags)
    finally:
        numba.config.CACHE_DIR = configured
    compile_signature = dispatcher.compile

    def compile_locked(signature: Any) -> Any:
        with clock.starting_up(), numba.core.compiler_lock.global_compiler_lock, lock, _without_gc():
            # Numba would compile a kernel again for each constant that another kernel passes to it.
            return compile_signature(tuple(map(numba.types.unliteral, signature)))

    dispatcher.compile = compile_locked
    return dispatcher


@functools.cache
def _reuse_freed_memory() -> None:
    """Stop glibc from returning the kernels' temporary arrays to the system, only to fault them in at the next call.

    It keeps blocks up to the size of the largest that it has seen freed, so it is shown one. No page of it is touched.
    """
    np.empty(_KEPT_BYTES, np.uint8)


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """The compiler makes so many objects that searching them for cycles would take a twentieth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def source_digest(package: Path) -> str:
    """A digest of every module. Any of them may hold a kernel, or a constant or a type that one is compiled with."""
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(package.rglob("*.py")))).hexdigest()[:16]


@functools.cache
def _lock(folder: Path, kernel_name: str) -> contextlib.AbstractContextManager[Any]:
    """Each kernel has a lock of its own, so that two processes can compile different kernels at once."""
    import filelock

    return filelock.FileLock(folder / f"{hashlib.sha256(kernel_name.encode()).hexdigest()[:16]}.lock")


@functools.cache
def cache_folder() -> Path | None:
    """Return the folder for what this version of the package has compiled, if one can be written."""
    import platformdirs

    digest = source_digest(Path(__file__).parents[1])
    roots: list[Callable[[], str | None]] = [
        lambda: os.environ.get("NUMBA_CACHE_DIR"),
        lambda: platformdirs.user_cache_dir("sparring"),
        _private_temporary_folder,
    ]
    for find_root in roots:
        with contextlib.suppress(OSError):
            if root := find_root():
                folder = Path(root) / f"kernels-{digest}"
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return None


def _private_temporary_folder() -> str | None:
    # The cache holds code, so it must not lie in a folder that another user can write.
    if not hasattr(os, "getuid"):
        return None
    folder = Path(tempfile.gettempdir()) / f"sparring-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else None
