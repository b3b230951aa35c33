"""An arena in a GPU's memory, shared between two processes, which take turns at it by two events.

Each side records its event before it sends a message, and waits for the other's after it receives one.
A wait is for the latest record at the time of the call, so the messages put the events in order.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, Protocol

from abreast.worker.cleanup import Cleanup


class Driver(Protocol):
    """All that is needed of CUDA. Records and waits are on torch's current stream, and return at once."""

    def __init__(self, device: str) -> None:
        """For a device as torch names it, such as "cuda:0"."""

    def uuid(self) -> str:
        """What tells this GPU from others, whatever its number in each process."""

    def allocate(self, nbytes: int) -> tuple[int, str]:
        """An address, and the handle by which another process opens it."""

    def free(self, address: int) -> None:
        """Frees what `allocate` gave, once the GPU has finished with it."""

    def open_memory(self, handle: str) -> int:
        """Maps another process's allocation, and gives its address in this one."""

    def close_memory(self, address: int) -> None:
        """Unmaps what `open_memory` gave."""

    def tensor(self, address: int, nbytes: int, owner: object) -> Any:
        """A view of bytes, which keeps `owner` alive."""

    def create_event(self) -> tuple[int, str]:
        """A new event, and the handle by which another process opens it."""

    def open_event(self, handle: str) -> int:
        """Another process's event, by its handle."""

    def destroy_event(self, event: int) -> None:
        """Lets go of an event that was created or opened."""

    def record(self, event: int) -> None:
        """Has the event happen once the stream's work so far is done."""

    def wait(self, event: int) -> None:
        """Has the stream's later work wait for the event's latest record."""

    def synchronise(self) -> None:
        """Blocks this process until the stream's work is done."""


class Guest:
    """The worker's side. The parent owns the memory and both events."""

    def __init__(
        self, driver: Driver, cleanup: Cleanup, uuid: str, memory: str, ready: str, done: str
    ) -> None:
        if driver.uuid() != uuid:
            raise ValueError(f"the worker sees GPU {driver.uuid()} where its parent sees {uuid}")
        self._driver = driver
        self._address = driver.open_memory(memory)
        cleanup.add(driver.close_memory, self._address)
        self._ready = driver.open_event(ready)
        cleanup.add(driver.destroy_event, self._ready)
        self._done = driver.open_event(done)
        cleanup.add(driver.destroy_event, self._done)
        cleanup.add(driver.synchronise)

    def tensor(self, nbytes: int) -> Any:
        """The arena's bytes, as a tensor on the GPU."""
        return self._driver.tensor(self._address, nbytes, self)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Work queued within it comes after the parent's so far, and before the parent's next."""
        self._driver.wait(self._ready)
        yield
        self._driver.record(self._done)
