import contextlib
from unittest import mock

import pytest


@contextlib.contextmanager
def small_disk(size):
    """A write that takes a file past this many bytes fails, in child processes too."""
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of a process's files")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        # A module that is first imported now would leave its bytecode cut short.
        with mock.patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
