"""What goes over the socket between a `Sim` and its worker: JSON, and now and then some named arrays."""

from __future__ import annotations

import json
import math
import socket
import struct
from typing import Any, Mapping

import numpy as np

_LENGTH = struct.Struct("<I")


def send(
    channel: socket.socket, message: Mapping[str, Any], arrays: Mapping[str, np.ndarray] | None = None
) -> None:
    """Writes the header's length, the header as JSON, and then the arrays' bytes."""
    listing = [[name, values.dtype.str, values.shape] for name, values in (arrays or {}).items()]
    header = json.dumps([message, listing]).encode()
    channel.sendall(
        b"".join([_LENGTH.pack(len(header)), header, *(x.tobytes() for x in (arrays or {}).values())])
    )


def receive(channel: socket.socket) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Waits for a message and its arrays. Raises `EOFError` if the other side has gone."""
    [length] = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    message, listing = json.loads(_exactly(channel, length))
    arrays = {}
    for name, dtype, shape in listing:
        content = _exactly(channel, np.dtype(dtype).itemsize * math.prod(shape))
        arrays[name] = np.frombuffer(content, dtype).reshape(shape)
    return message, arrays


def _exactly(channel: socket.socket, count: int) -> bytearray:
    content = bytearray(count)
    missing = memoryview(content)
    while missing:
        received = channel.recv_into(missing)
        if not received:
            raise EOFError
        missing = missing[received:]
    return content
