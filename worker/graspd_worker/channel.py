"""JSON messages between the worker and its own processes."""

import json
import os
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_LENGTH = struct.Struct("I")
_MOST_FILES = 3

Message = dict[str, Any]


class Channel:
    """It reads no further than one message, so `select` on it tells whether another waits."""

    def __init__(self, connection: socket.socket) -> None:
        connection.set_inheritable(False)
        self._socket = connection

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def send(self, message: Message, files: Sequence[int] = ()) -> None:
        """If the other side is gone, the next `receive` says so."""
        body = json.dumps(message).encode()
        with suppress(ConnectionError):
            if files:
                socket.send_fds(self._socket, [_LENGTH.pack(len(body))], files)
                self._socket.sendall(body)
            else:
                self._socket.sendall(_LENGTH.pack(len(body)) + body)

    def receive(self) -> Message | None:
        """The next message, with any descriptors under `files`. None once the other side is gone."""
        try:
            header, files, _, _ = socket.recv_fds(self._socket, _LENGTH.size, _MOST_FILES)
            (length,) = _LENGTH.unpack(header + self._read(_LENGTH.size - len(header)))
            message: Message = json.loads(self._read(length))
        except (EOFError, ConnectionError):
            return None
        for file in files:
            os.set_inheritable(file, False)
        return message | {"files": files} if files else message

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (part := self._socket.recv(size - len(data))):
                raise EOFError
            data += part
        return data
