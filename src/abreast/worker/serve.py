"""The serving loop: it takes numbered commands, and answers each."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import mmap
import os
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any

import numpy as np

from abreast.arena import Arena, Layout, PlainModel, Reading, Request, plan
from abreast.engines.contract import Engine
from abreast.worker import messages
from abreast.worker.cleanup import Cleanup
from abreast.worker.ipc import Guest

Reply = tuple  # a message and its arrays


def serve(channel_fd: int, memory_fd: int, lifeline_fd: int) -> None:
    """Answers commands until "close", or until the parent has gone.

    The descriptors are those of the socket, of the arena's file, and of a pipe that closes with the parent.
    """
    for fd in (channel_fd, memory_fd, lifeline_fd):
        os.set_inheritable(fd, False)
    threading.Thread(target=_end_with_parent, args=(lifeline_fd,), daemon=True).start()
    channel = socket.socket(fileno=channel_fd)
    host = _Host(memory_fd)
    while True:
        try:
            command, arrays = messages.receive(channel)
        except (EOFError, ConnectionError):
            return
        number = command.pop("number")
        verb = command.pop("verb")
        if arrays:
            command["arrays"] = arrays
        began = time.perf_counter()
        try:
            answer: Reply = getattr(host, verb)(**command) or ({}, {})
            reply, arrays = answer
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__]
            reply = {"error": str(error), "kinds": kinds, "traceback": traceback.format_exc()}
            arrays = {}
        messages.send(channel, {**reply, "number": number, "seconds": time.perf_counter() - began}, arrays)
        if verb == "close":
            return


def _end_with_parent(lifeline_fd: int) -> None:
    """Nothing is ever written to the lifeline, so a read returns only once the parent has gone."""
    os.read(lifeline_fd, 1)
    os.killpg(0, signal.SIGKILL)


class _Host:
    """Each public method is a command."""

    def __init__(self, memory_fd: int) -> None:
        self._memory_fd = memory_fd
        self._cleanup = Cleanup()
        self._in_turn: Any = contextlib.nullcontext
        self._engine: Engine

    def hello(self, path: list[str]) -> Reply:
        sys.path[:] = path or sys.path
        version = None
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            version = importlib.metadata.version("mujoco")
        return {"python": sys.version_info[:2], "mujoco": version}, {}

    def start(
        self,
        engine: list[str],
        layout: str,
        request: list,
        threads: int,
        ipc: dict | None,
        arrays: dict[str, np.ndarray],
    ) -> None:
        bodies, readings, params, precision = request
        asked = Request(
            tuple(bodies), tuple(Reading(*reading) for reading in readings), tuple(params), precision
        )
        model = _model(arrays)
        given = Layout.from_json(layout)
        if plan(model, asked, given.num_envs) != given:
            raise ValueError("the worker lays the arena out differently from its parent")
        if ipc is None:
            arena = Arena(given, np.frombuffer(mmap.mmap(self._memory_fd, given.nbytes), np.uint8))
        else:
            guest = Guest(_load(*ipc.pop("driver"))(ipc.pop("device")), self._cleanup, **ipc)
            arena = Arena(given, guest.tensor(given.nbytes))
            self._in_turn = guest.turn
        engine_type = _load(*engine)
        if engine_type.on_device and ipc is None:
            arena = Arena(given, importlib.import_module("torch").from_numpy(arena.buffer))
        with self._in_turn():
            self._engine = engine_type(model, asked, arena, threads)
        self._cleanup.add(self._engine.close)

    def step(self, substeps: int) -> None:
        with self._in_turn():
            self._engine.step(substeps)

    def set_rows(self, count: int, fields: list[str], restart: bool) -> None:
        with self._in_turn():
            self._engine.set_rows(count, fields, restart)

    def save(self) -> Reply:
        with self._in_turn():
            return {}, self._engine.save()

    def load(self, arrays: dict[str, np.ndarray] | None = None) -> None:
        with self._in_turn():
            self._engine.load(arrays or {})

    def close(self) -> None:
        self._cleanup.run()


def _model(arrays: dict[str, np.ndarray]) -> Any:
    if "binary" not in arrays:
        return PlainModel(arrays)
    import mujoco

    # Left to itself, MuJoCo writes its warnings to a file in the working folder.
    mujoco.set_mju_user_warning(print)
    return mujoco.MjModel.from_binary_path("model.mjb", {"model.mjb": arrays["binary"].tobytes()})


def _load(module: str, name: str, root: str) -> Any:
    """A class of the parent's, whose top-level package or module is at `root`, if this Python lacks it."""
    top = module.partition(".")[0]
    if top not in sys.modules and importlib.util.find_spec(top) is None:
        spec = importlib.util.spec_from_file_location(top, root)
        assert spec and spec.loader
        sys.modules[top] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[top])
    return getattr(importlib.import_module(module), name)
