import logging
import os
import signal
import sys
from pathlib import Path

import mujoco
import pytest
import torch

# Last, so that the real packages win wherever they are installed.
sys.path.append(str(Path(__file__).parent / "gpu" / "stand_ins"))

from scenes import hopper

import abreast
from abreast.conformance.scenes import HOPPER_SENSORS
from abreast.transports import placement


def pytest_collection_modifyitems(items):
    """Marks what slow.txt lists, and other people's engines, which take minutes to compile or to run."""
    listed = tuple(f"tests/{line}" for line in Path(__file__).with_name("slow.txt").read_text().splitlines())
    for item in items:
        is_foreign = "warp" in item.name or "physx" in item.name or item.get_closest_marker("xdist_group")
        if is_foreign or item.nodeid.startswith(listed):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """Set ABREAST_CACHE yourself to keep the kernels from one run of the tests to the next."""
    with pytest.MonkeyPatch.context() as patch:
        own = tmp_path_factory.getbasetemp()
        shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
        patch.setenv("ABREAST_CACHE", os.environ.get("ABREAST_CACHE", str(shared / "cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_mujoco_log_file():
    mujoco.set_mju_user_warning(lambda _: None)


@pytest.fixture(autouse=True)
def one_torch_thread():
    """Tests run in several processes, and torch's idle threads spin."""
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def quiet_log():
    """A command that an earlier test ran in this process has turned it up."""
    logging.getLogger("abreast").setLevel(logging.NOTSET)


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell has its background jobs ignore it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def skip_what_this_system_lacks():
    """A test is skipped at the moment when it asks for such a thing."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "win32":
            patch.setattr(placement, "check_workers_can_run", lambda: pytest.skip("Windows has no workers"))
        if sys.platform != "linux" and os.environ.get("MUJOCO_GL") == "disable":
            patch.setattr("abreast.render.opengl._context_type", lambda: pytest.skip("OpenGL is disabled"))
        yield


@pytest.fixture(params=["lanes", "mujoco"])
def backend(request):
    return request.param


@pytest.fixture
def hoppers(backend):
    def make(count=4, **options):
        return abreast.Sim(hopper(), count, backend, bodies=["leg"], sensors=HOPPER_SENSORS, **options)

    return make
