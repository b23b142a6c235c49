"""Messages over a socket, in which no wait is out of its owner's hands."""

from __future__ import annotations

import enum
import socket
import struct
from collections.abc import Callable

_HEADER = struct.Struct("<BQ")
#: Up to this size, joining a message to its header costs less than a second call.
_SMALL = 2**16


class Kind(enum.IntEnum):
    #: A call, or its answer.
    WORK = 0
    #: A request for the pulse, or the pulse.
    PULSE = 1
    HURRY = 2


class Channel:
    def __init__(self, end: socket.socket, stalled: Callable[[int], None] = lambda _: None) -> None:
        """Whenever the socket times out, `stalled` is told how often that has happened in a row. It may raise."""
        self.socket, self._stalled = end, stalled

    def send(self, kind: Kind, content: bytes = b"") -> None:
        header = _HEADER.pack(kind, len(content))
        for part in [header + content] if len(content) < _SMALL else [header, content]:
            self._move(self.socket.send, memoryview(part))

    def receive(self) -> tuple[Kind, bytes]:
        """Raises a ConnectionError once the other end is closed."""
        self._move(self.socket.recv_into, memoryview(header := bytearray(_HEADER.size)))
        kind, size = _HEADER.unpack(header)
        self._move(self.socket.recv_into, memoryview(content := bytearray(size)))
        return Kind(kind), content  # type: ignore[return-value]

    def _move(self, some: Callable[[memoryview], int], rest: memoryview) -> None:
        timeouts = 0
        while rest:
            try:
                if not (count := some(rest)):
                    raise ConnectionResetError
                rest, timeouts = rest[count:], 0
            except TimeoutError:
                self._stalled(timeouts := timeouts + 1)
