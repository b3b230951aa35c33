"""Compiles what the cache lacks: several kernels at once where that pays, and never in silence."""

import contextlib
import logging
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

from abreast.jit.cache import cached, is_cached
from abreast.jit.codegen import Target

log = logging.getLogger(__name__)

display: ContextVar[Callable[[str], contextlib.AbstractContextManager[object]]] = ContextVar(
    "display", default=contextlib.nullcontext
)
"""Given a few words, shows them for as long as a compile lasts. The command line sets a spinner."""

_WORTH_A_PROCESS = 1_000_000
"""Characters of LLVM's text. Less is compiled by the time that a process has started."""
_SCRIPT = """
import pickle, sys
sys.path = pickle.load(sys.stdin.buffer)
source, target = pickle.load(sys.stdin.buffer)
sys.stdout.buffer.write(target.assemble(source))
"""


@contextlib.contextmanager
def compiling(what: str) -> Iterator[None]:
    """Tells the user that the block compiles something."""
    log.info("Compiling %s; later starts will find it in the cache.", what)
    with display.get()(f"Compiling {what}"):
        yield


def assembled(what: str, sources: Sequence[str], target: Target, threads: int) -> list[bytes]:
    """The object code for each of LLVM's texts. `what` names them for the user."""
    missing = sorted((x for x in sources if not is_cached(target.key_of(x))), key=len, reverse=True)
    # LLVM's bindings let one thread in at a time, so all large ones but the largest get a process.
    elsewhere = [x for x in missing[1:] if len(x) > _WORTH_A_PROCESS and threads > 1]

    def code(source: str) -> bytes:
        def build() -> bytes:
            return _in_a_process(source, target) if source in elsewhere else target.assemble(source)

        return cached(target.key_of(source), build)

    built: dict[str, bytes] = {}
    if missing:
        with compiling(what), ThreadPoolExecutor(min(threads, len(elsewhere) + 1)) as pool:
            built = dict(zip(missing, pool.map(code, missing), strict=True))
    return [built.get(source) or code(source) for source in sources]


def _in_a_process(source: str, target: Target) -> bytes:
    job = pickle.dumps(sys.path) + pickle.dumps((source, target))
    done = subprocess.run([sys.executable, "-P", "-c", _SCRIPT], input=job, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        log.warning("No second process could help to compile: %s", cause)
        return target.assemble(source)
    return done.stdout
