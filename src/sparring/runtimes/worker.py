"""The main loop of a worker process: build one object, and answer calls on it until the driver hangs up."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import pickle
import queue
import signal
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from sparring.errors import Error


class _HungUp(BaseException):
    """Unwinds the main thread, even out of a sleep in the user's environment."""


def serve(descriptor: int) -> None:
    faulthandler.enable()
    # Importing Numba and torch makes many lasting objects, which the collector would scan again and again.
    gc.set_threshold(50_000)
    os.set_inheritable(descriptor, False)
    pipe, hurried = Connection(descriptor), threading.Event()
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    held: Any = None
    try:
        signal.signal(signal.SIGUSR2, _hang_up)
        threading.Thread(target=_listen, args=(pipe, inbox, hurried), daemon=True).start()
        first = inbox.get()
        while True:
            message = inbox.get()
            try:
                if held is None:
                    factory, arguments = pickle.loads(first)
                    held = factory(hurried.is_set, *arguments)
                method, arguments = pickle.loads(message)
                reply = cloudpickle.dumps((getattr(held, method)(*arguments), None), pickle.HIGHEST_PROTOCOL)
            except Error as error:
                reply = pickle.dumps((None, error))
            except Exception:
                reply = pickle.dumps((None, Error(f"a worker failed:\n{traceback.format_exc().rstrip()}")))
            pipe.send_bytes(reply)
    except (_HungUp, ConnectionError):
        pass
    finally:
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        if held is not None:
            held.close()


def _hang_up(*_: Any) -> None:
    raise _HungUp


def _listen(pipe: Connection, inbox: queue.SimpleQueue[bytes], hurried: threading.Event) -> None:
    """Read while the main thread works, so that a request to hurry, or the driver's end, is seen at once."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            if message := pipe.recv_bytes():
                inbox.put(message)
            else:
                hurried.set()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
