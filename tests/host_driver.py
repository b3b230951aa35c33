"""CUDA IPC's driver over host memory, which logs what each process does."""

import ctypes
import itertools
import mmap
import os
from pathlib import Path

import torch


class HostDriver:
    def __init__(self, device):
        self._folder, self._events = Path(os.environ["HOST_DRIVER_FOLDER"]), itertools.count()
        self._side = "parent" if os.environ["HOST_DRIVER_PARENT"] == str(os.getpid()) else "worker"

    def _log(self, *words):
        with (self._folder / "log").open("a") as log:
            print(self._side, *words, file=log)
        if f"{self._side} {words[0]}" in os.environ.get("HOST_DRIVER_FAILS", ""):
            raise OSError(f"{self._side} {' '.join(words)} failed")

    def uuid(self):
        return os.environ.get(f"HOST_DRIVER_UUID_{self._side}", "same")

    def allocate(self, nbytes):
        (self._folder / "memory").write_bytes(b"\xff" * nbytes)
        return self.open_memory("memory"), "memory"

    def open_memory(self, handle):
        with (self._folder / handle).open("r+b") as file:
            self._map = mmap.mmap(file.fileno(), 0)
        return ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    def tensor(self, address, nbytes, owner):
        view = (ctypes.c_uint8 * nbytes).from_address(address)
        view.owner = owner, self._map
        return torch.frombuffer(view, dtype=torch.uint8)

    def create_event(self):
        event = next(self._events)
        return event, str(event)

    def open_event(self, handle):
        return int(handle)

    def free(self, address):
        self._log("free")

    def close_memory(self, address):
        self._log("close_memory")

    def destroy_event(self, event):
        self._log("destroy_event", _NAMES[event])

    def record(self, event):
        self._log("record", _NAMES[event])

    def wait(self, event):
        self._log("wait", _NAMES[event])

    def synchronise(self):
        self._log("synchronise")


_NAMES = ["ready", "done"]
