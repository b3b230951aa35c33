import signal

import mujoco
import pytest
import torch
from scenes import hopper

import abreast
from abreast.conformance.scenes import HOPPER_SENSORS


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ABREAST_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_mujoco_log_file():
    mujoco.set_mju_user_warning(lambda _: None)


@pytest.fixture(autouse=True)
def one_torch_thread():
    """Tests run in several processes, and torch's idle threads spin."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell has its background jobs ignore it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["lanes", "mujoco"])
def backend(request):
    return request.param


@pytest.fixture
def hoppers(backend):
    def make(count=4, **options):
        return abreast.Sim(hopper(), count, backend, bodies=["leg"], sensors=HOPPER_SENSORS, **options)

    return make
