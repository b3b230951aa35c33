"""Workers on Ray. Ray is imported only once a `Cluster` is used."""

import contextlib
import functools
import importlib.metadata
import logging
import math
import os
import secrets
import site
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from abreast.jit.cache import cache_folder
from abreast.sim import checks, usable_cpus

LOOPBACK = "127.0.0.1"
ROOM_SECONDS = 120
_GRACE_SECONDS = 5
"""To fetch an answer that is ready, or overdue."""
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
"""With these, and a home that holds an empty cluster configuration, Ray speaks to loopback only."""
_TOKEN = secrets.token_hex(32)
"""Ray keeps its first for as long as the process lives, and one that it made would go with its folder."""
_HOME_VARIABLES = ("HOME", "USERPROFILE")
"""Where Python looks for the home folder: Windows reads only the second."""


@dataclass(frozen=True)
class Cluster:
    """How many Ray workers to use, and what each gets."""

    workers: int = 0
    """How many Ray workers. With none, everything runs in this process."""
    cpus_per_worker: float = 1
    """A worker runs a thread for each whole one."""
    gpus_per_worker: float = 0
    """It may be a fraction."""
    address: str | None = None
    """Of a running Ray cluster, whose nodes have Abreast installed. By default, one starts here."""
    deadline: float = 600
    """A worker that gives no answer for so many seconds is replaced. Its first answer includes compiling."""

    def __post_init__(self) -> None:
        checks.count("workers", self.workers, 0, 100_000)
        if not (0 < self.cpus_per_worker < math.inf and 0 <= self.gpus_per_worker < math.inf):
            raise ValueError("a worker needs a finite share: more than zero CPUs, and zero or more GPUs")
        if not self.deadline > 0:
            raise ValueError(f"a worker's deadline is a number of seconds above zero, not {self.deadline}")
        if self.address and not self.workers:
            raise ValueError("an address needs a number of workers")

    @property
    def threads(self) -> int:
        """How many threads each worker runs."""
        return max(1, int(self.cpus_per_worker))

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """Uses the caller's own Ray if that is running, and else connects, or starts one, for the while."""
        with contextlib.ExitStack() as stack:
            if not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
                if self.address is None:
                    self._check([{"CPU": usable_cpus(), "GPU": torch.cuda.device_count()}], "this machine")
                    _start_locally(Path(stack.enter_context(local_folder())))
                else:
                    import ray

                    ray.init(self.address, logging_level=logging.ERROR)
                stack.callback(sys.modules["ray"].shutdown)
            self._check(
                [node["Resources"] for node in sys.modules["ray"].nodes() if node["Alive"]], "the cluster"
            )
            yield

    def spawn(self, class_: type, *arguments: Any) -> Any:
        """An actor, whose `ask(method, *arguments)` calls an instance of `class_`."""
        import ray

        options = {
            "num_cpus": self.cpus_per_worker,
            "num_gpus": self.gpus_per_worker,
            "scheduling_strategy": "SPREAD",
        }
        _send_user_code_by_value()
        return ray.remote(**options)(_Actor).remote(self.threads, class_, arguments)

    def _check(self, nodes: list[dict[str, float]], what: str) -> None:
        asked = {"CPU": self.cpus_per_worker, "GPU": self.gpus_per_worker}
        room = sum(
            min(int(node.get(kind, 0) / each + 1e-6) for kind, each in asked.items() if each)
            for node in nodes
        )
        if room < self.workers:
            cpus, gpus = (sum(node.get(kind, 0) for node in nodes) for kind in asked)
            raise ValueError(
                f"{self.workers} workers with {asked['CPU']:g} CPUs and {asked['GPU']:g} GPUs each "
                f"do not fit: {what} has {cpus:g} CPUs and {gpus:g} GPUs on {len(nodes)} node(s), "
                f"which is room for {room}"
            )


class _Actor:
    def __init__(self, threads: int, class_: type, arguments: tuple[Any, ...]) -> None:
        if home := os.environ.pop("ABREAST_USERS_HOME", None):
            os.environ.update(dict.fromkeys(_HOME_VARIABLES, home))
        torch.set_num_threads(threads)
        self._build = lambda: class_(*arguments)
        self._instance: Any = None

    def ask(self, method: str, *arguments: Any) -> Any:
        """The instance is built here, so that a mistake in that arrives as an error, and not as a death."""
        self._instance = self._instance or self._build()
        return getattr(self._instance, method)(*arguments)


def ask(actor: Any, method: str, *arguments: Any) -> Any:
    """Calls a method of the instance in an actor from `Cluster.spawn`. Gives a future for `answer`."""
    _send_user_code_by_value()
    return actor.ask.remote(method, *arguments)


def answer(future: Any, seconds: float = math.inf) -> Any:
    """Waits so long for a call's result, or raises what the call raised.

    Raises `WorkerLostError` if the worker has died, or is late. `dismiss` it then.
    """
    import ray

    try:
        return ray.get(future, timeout=None if seconds == math.inf else seconds)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.GetTimeoutError:
        raise WorkerLostError("it gave no answer within its deadline") from None
    except (
        ray.exceptions.RayActorError,
        ray.exceptions.OutOfMemoryError,
        ray.exceptions.ObjectLostError,
    ) as error:
        raise WorkerLostError(str(error).partition("\n")[0]) from None


class Call:
    """A call to a worker that is under way, and must be answered within so many `seconds` from now."""

    def __init__(self, actor: Any, method: str, *arguments: Any, seconds: float = math.inf) -> None:
        self.future = ask(actor, method, *arguments)
        self._due = time.monotonic() + seconds

    def seconds_left(self) -> float:
        """Until the deadline, or zero once that has passed."""
        return max(0, self._due - time.monotonic())

    def answer(self) -> Any:
        """Waits for the result, as the function `answer` does."""
        return answer(self.future, self.seconds_left() + _GRACE_SECONDS)


def first_to_end(calls: Iterable[Call]) -> Call:
    """Waits until one of the calls has its answer or is overdue, and gives that one."""
    import ray

    by_future = {call.future: call for call in calls}
    soonest = min(by_future.values(), key=Call.seconds_left)
    seconds = soonest.seconds_left()
    ready, _ = ray.wait(list(by_future), timeout=None if seconds == math.inf else seconds)
    return by_future[ready[0]] if ready else soonest


def dismiss(actor: Any) -> None:
    """Ends an actor, even one that hangs, so that another can have its place."""
    import ray

    ray.kill(actor)


def wait_for_room(actor: Any, *others: Any) -> None:
    """Waits until one of the actors has a place on the cluster, or raises `TimeoutError`."""
    import ray

    if not ray.wait([each.__ray_ready__.remote() for each in (actor, *others)], timeout=ROOM_SECONDS)[0]:
        raise TimeoutError(f"the cluster has had no free room for a worker in {ROOM_SECONDS} s")


class WorkerLostError(OSError):
    """A Ray worker has died, or the others cannot reach it."""


def local_folder() -> tempfile.TemporaryDirectory[str]:
    """A new folder for the files of a Ray on this machine."""
    # Ray's Unix sockets need a short path, which macOS's own temporary folder is not.
    parent = os.environ.get("RAY_TMPDIR") or (None if sys.platform == "win32" else "/tmp")
    # Windows cannot delete a log that one of Ray's last processes still has open.
    return tempfile.TemporaryDirectory("", "ray", parent, ignore_cleanup_errors=True)


@contextlib.contextmanager
def quiet_environment(folder: Path) -> Iterator[None]:
    """Within it, Ray's processes start with loopback only, and keep their files in `folder`."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    own_home = dict.fromkeys([*_HOME_VARIABLES, "RAY_TMPDIR"], str(folder))
    kept = {"ABREAST_USERS_HOME": str(Path.home()), "ABREAST_CACHE": str(cache_folder().parent)}
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        kept["RAY_AUTH_TOKEN"] = _TOKEN
    with mock.patch.dict(os.environ, QUIET | own_home | kept | {"PYTHONUSERBASE": site.getuserbase()}):
        import ray._private.ray_constants

        # Ray reads this setting only as it is imported, which may have been earlier.
        with mock.patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield


def _start_locally(folder: Path) -> None:
    with quiet_environment(folder):
        import ray

        ray.init(
            "local",
            num_cpus=usable_cpus(),
            num_gpus=torch.cuda.device_count(),
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=2**28,
            logging_level=logging.ERROR,
            _node_ip_address=LOOPBACK,
        )


_seen_modules: set[str] = set()


def _send_user_code_by_value() -> None:
    """Classes and functions from modules that are not installed then travel with the call."""
    from ray import cloudpickle

    for name in sys.modules.keys() - _seen_modules:
        _seen_modules.add(name)
        own = getattr(sys.modules[name], "__dict__", {})
        file, is_ours = str(own.get("__file__")), name.partition(".")[0] == "abreast"
        is_source = file.endswith(".py") and Path(file).is_absolute() and own.get("__name__") == name
        if is_source and not is_ours and not _is_installed(name, Path(file)):
            cloudpickle.register_pickle_by_value(sys.modules[name])


def _is_installed(module: str, file: Path) -> bool:
    """Whether it is part of Python, or of a distribution anywhere, as on PYTHONPATH after `pip --target`."""
    prefixes = (sys.prefix + os.sep, sys.base_prefix + os.sep)
    if str(file).startswith(prefixes) or {"site-packages", "dist-packages"} & set(file.parts):
        return True
    depth = module.count(".") + (file.name == "__init__.py")
    return depth < len(file.parents) and file in _installed_files(file.parents[depth])


@functools.cache
def _installed_files(folder: Path) -> set[Path]:
    """An installer lists them in a RECORD. The metadata beside a project's own source has none."""
    found = importlib.metadata.distributions(path=[str(folder)])
    return {folder / file for each in found if each.read_text("RECORD") for file in each.files or ()}
