"""A worker's process: starts it, calls it, and sees that it never outlives this one."""

import contextlib
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import abreast.worker
from abreast import interrupts
from abreast.engines.contract import UnsupportedSceneError
from abreast.worker import messages
from abreast.worker.cleanup import WorkerError

TIMEOUT_VARIABLE = "ABREAST_WORKER_TIMEOUT"
_DEFAULT_TIMEOUT = 120.0
_START_TIMEOUT = 900.0
"""An engine may have kernels to compile, as it starts or at its first step."""
_CLOSE_TIMEOUT = 3.0
_KEPT_KINDS = {kind.__name__: kind for kind in (UnsupportedSceneError, MemoryError, ImportError)}


class Process:
    """A worker, run by `python`, that inherits the arena's file `memory_fd` and answers calls by a socket."""

    def __init__(self, python: str, memory_fd: int) -> None:
        if (found := shutil.which(os.path.expanduser(python))) is None:  # noqa: PTH111 (a Path would drop "./")
            raise FileNotFoundError(f"there is no Python to run at {python}")
        self._channel, theirs = socket.socketpair()
        their_lifeline, lifeline = map(io.FileIO, os.pipe(), "rw")
        with theirs, their_lifeline:
            fds = [theirs.fileno(), memory_fd, their_lifeline.fileno()]
            script = Path(abreast.worker.__file__).with_name("__main__.py")
            # In a session of its own, so that Ctrl-C reaches only us. What it prints goes to our stderr.
            self._process = subprocess.Popen(
                [found, "-u", script, *map(str, fds)],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=fds,
                start_new_session=True,
            )
            _kill_on_hang_up(their_lifeline.fileno(), self._process.pid)
        self.pid = self._process.pid
        self.fault = ""
        """Why the worker can no longer be called, if it cannot."""
        self._number = 0
        self._verbs: set[str] = set()
        self._ends: list[Any] = [self._channel, lifeline]
        self._stop = weakref.finalize(self, _stop, self._process, self._ends)
        _running.add(self)

    def call(
        self, verb: str, arrays: Mapping[str, np.ndarray] | None = None, **arguments: Any
    ) -> tuple[dict, dict]:
        """Sends a command, and gives the reply's message and arrays. After one fault, every call raises.

        As in this process, Ctrl-C lets the engine finish its call.
        """
        with interrupts.deferred(*[signal.SIGINT] * (verb != "start")) as interrupted:
            answer = self._exchange(verb, arrays, arguments)
        if interrupted.is_set():
            signal.raise_signal(signal.SIGINT)
        return answer

    def _exchange(
        self, verb: str, arrays: Mapping[str, np.ndarray] | None, arguments: dict
    ) -> tuple[dict, dict]:
        if self.fault:
            raise WorkerError(f"this Sim's worker failed earlier, so make a new Sim: {self.fault}")
        usual = _DEFAULT_TIMEOUT if verb in self._verbs else _START_TIMEOUT
        timeout = _CLOSE_TIMEOUT if verb == "close" else float(os.environ.get(TIMEOUT_VARIABLE) or usual)
        self._number += 1
        self._verbs.add(verb)
        self._channel.settimeout(timeout)
        self.fault = f"{verb} was interrupted"
        try:
            messages.send(self._channel, {"number": self._number, "verb": verb, **arguments}, arrays)
            reply, arrays = messages.receive(self._channel)
        except TimeoutError:
            self.fault = f"the worker hung in {verb} for {timeout:g} s (see {TIMEOUT_VARIABLE})"
        except (EOFError, ConnectionError):
            self.fault = f"the worker {self._ending()} during {verb}"
        else:
            self.fault = "" if reply["number"] == self._number else "the worker answered out of turn"
            if "error" in reply:
                self.fault = f"the worker raised {reply['kinds'][0]} in {verb}: {reply['error']}"
                raise _exception(reply, self.fault)
            if not self.fault:
                return reply, arrays
        self._stop()
        raise WorkerError(self.fault)

    def close(self) -> None:
        """Asks the worker to clean up, if it can, and then ends it."""
        try:
            if self._stop.alive and not self.fault:
                self.call("close")
        except WorkerError:
            if "raised" in self.fault:
                raise
        finally:
            self._stop()

    def _ending(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            code = self._process.wait(_CLOSE_TIMEOUT)
            return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return "closed its connection"


def _exception(reply: dict[str, Any], summary: str) -> Exception:
    """What a caller is meant to handle keeps its kind."""
    kind = next((_KEPT_KINDS[name] for name in reply["kinds"] if name in _KEPT_KINDS), None)
    return kind(reply["error"]) if kind else WorkerError(f"{summary}\n\nIts {reply['traceback']}")


def _kill_on_hang_up(fd: int, group: int) -> None:
    """Linux kills the worker's group once the lifeline closes, even if it is stuck in native code."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(fd, fcntl.F_SETOWN, -group)
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_ASYNC)


def _stop(process: subprocess.Popen, ends: list[Any]) -> None:
    for end in ends:
        end.close()
    process.kill()
    process.wait()


def _let_go_in_child() -> None:
    """A forked child must neither keep a worker alive nor end it."""
    for process in _running:
        process._stop.detach()
        process.fault = "this process is a fork of the one that made it"
        for end in process._ends:
            end.close()


_running: weakref.WeakSet[Process] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)
