"""A run's curves, as TensorBoard reads them.

TensorBoard's own writer is slow to import and heavy to install, so this file has the little of the format
that scalars need. A file is a series of checksummed records, each an `Event` in the wire format of protocol
buffers. The field numbers below are those of TensorBoard's `event.proto` and `summary.proto`.
"""

import functools
import io
import struct
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from abreast import storage

# Of an Event.
_WALL_TIME = 1
_STEP = 2
_FILE_VERSION = 3
_SUMMARY = 5
_SESSION_LOG = 7
# Of a Summary, and of each of its values.
_SUMMARY_VALUE = 1
_TAG = 1
_SIMPLE_VALUE = 2
# Of a SessionLog, with the status of a new start.
_STATUS = 1
_START = 1


class Curves:
    """Writes in the caller's thread, which so hears of a full disk."""

    def __init__(self, folder: Path, first_step: int) -> None:
        """Starts a file in `folder`, and drops the points from `first_step` on that a killed run left."""
        folder.mkdir(exist_ok=True)
        # TensorBoard reads the files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._path = folder / f"events.out.tfevents.{seconds}.{nanoseconds:09}.{uuid.uuid4().hex[:8]}"
        self._append(_field(_FILE_VERSION, b"brain.Event:2"))
        self._append(_field(_STEP, first_step) + _field(_SESSION_LOG, _field(_STATUS, _START)))

    def add(self, point: Mapping[str, float], step: int) -> None:
        """Adds a value to each of the named curves."""
        with np.errstate(over="ignore"):
            values = np.array(list(point.values()), np.float32)
        summary = b"".join(
            _field(_SUMMARY_VALUE, _field(_TAG, name.encode()) + _field(_SIMPLE_VALUE, value))
            for name, value in zip(point, values, strict=True)
        )
        self._append(_field(_STEP, step) + _field(_SUMMARY, summary))

    def _append(self, fields: bytes) -> None:
        event = _field(_WALL_TIME, time.time()) + fields
        length = struct.pack("<Q", len(event))
        with storage.writing(self._path), self._path.open("ab") as file:
            file.write(length + _checksum(length) + event + _checksum(event))


def read_curves(folder: Path) -> dict[str, dict[int, float]]:
    """Each curve's values by their steps. A record that a killed run left unfinished ends its file."""
    curves: dict[str, dict[int, float]] = {}
    for path in sorted(folder.glob("events.out.tfevents.*")):
        with storage.parsing(path):
            for event in map(dict, map(_fields_of, _records(path.read_bytes()))):
                step = event.get(_STEP, 0)
                if _SESSION_LOG in event:
                    curves = {
                        name: {at: x for at, x in own.items() if at < step} for name, own in curves.items()
                    }
                for _, content in _fields_of(event.get(_SUMMARY, b"")):
                    if _SIMPLE_VALUE in (value := dict(_fields_of(content))):
                        [number] = struct.unpack("<f", value[_SIMPLE_VALUE])
                        curves.setdefault(value[_TAG].decode(), {})[step] = number
    return {name: own for name, own in curves.items() if own}


def _records(content: bytes) -> Iterator[bytes]:
    """Each lies after its length and that's checksum, and before its own."""
    at = 0
    while (end := at + 12 + int.from_bytes(content[at : at + 8], "little")) + 4 <= len(content):
        yield content[at + 12 : end]
        at = end + 4


def _fields_of(message: bytes) -> Iterator[tuple[int, Any]]:
    """The inverse of `_field`, but that floats stay bytes."""
    stream = io.BytesIO(message)

    def varint() -> int:
        [byte] = stream.read(1)
        return byte if byte < 128 else byte - 128 + 128 * varint()

    while stream.tell() < len(message):
        number, code = divmod(varint(), 8)
        yield number, varint() if code == 0 else stream.read(varint() if code == 2 else {1: 8, 5: 4}[code])


def _field(number: int, value: int | float | np.float32 | bytes) -> bytes:
    """Its number and the code of its type, and then its value."""
    if isinstance(value, bytes):
        return bytes([8 * number + 2]) + _varint(len(value)) + value
    if isinstance(value, int):
        return bytes([8 * number]) + _varint(value)
    if isinstance(value, float):
        return struct.pack("<Bd", 8 * number + 1, value)
    return struct.pack("<Bf", 8 * number + 5, value)


def _varint(number: int) -> bytes:
    """Seven bits a byte, lowest first. The eighth says that more follow."""
    return bytes([number]) if number < 128 else bytes([128 | number % 128]) + _varint(number // 128)


def _checksum(content: bytes) -> bytes:
    """CRC-32C, rotated and offset as TensorFlow's records have it."""
    table = _crc_table()
    crc = 0xFFFFFFFF
    for byte in content:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@functools.cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ 0x82F63B78 * (crc & 1) for crc in table]
    return table
