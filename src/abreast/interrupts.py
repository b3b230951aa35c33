"""Holds Ctrl-C back from work that must not be cut in two."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred(*kinds: signal.Signals) -> Iterator[threading.Event]:
    """The first of these signals only sets the event. A second one raises `KeyboardInterrupt`."""
    interrupted = threading.Event()

    def handle(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    is_main = threading.current_thread() is threading.main_thread()
    before = {kind: signal.signal(kind, handle) for kind in kinds if is_main}
    try:
        yield interrupted
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


class Terminated(KeyboardInterrupt):
    """The process was asked to end, by the signal whose number is the argument."""


@contextmanager
def unwinding() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `Terminated`, so that files and workers are cleaned up as after Ctrl-C."""

    def handle(number: int, _: object) -> None:
        raise Terminated(number)

    # Windows has no SIGHUP, and under nohup it is ignored.
    is_main = threading.current_thread() is threading.main_thread()
    kinds = [kind for kind in signal.Signals if is_main and kind.name in ("SIGTERM", "SIGHUP")]
    before = {kind: signal.signal(kind, handle) for kind in kinds if signal.getsignal(kind) == signal.SIG_DFL}
    try:
        yield
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
