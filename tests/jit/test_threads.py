import multiprocessing
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from scenes import hopper

import abreast
from abreast.jit.chain import Call, Chain, copy_call
from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.jit.rows import Rows


def fallen(threads):
    with abreast.Sim(hopper(), 500, "lanes", threads=threads) as sim:
        sim.step(torch.linspace(-1, 1, 500)[:, None].expand(-1, sim.model.nu), 200)
        return sim.qpos.clone()


@pytest.mark.parametrize("torch_threads", [1, 2], ids=["own threads", "torch's"])
def test_threads_change_no_bit(torch_threads):
    torch.set_num_threads(torch_threads)
    assert torch.equal(fallen(3), fallen(1))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_does_not_wait_for_its_parents_threads():
    torch.set_num_threads(2)
    fallen(2)
    (child := multiprocessing.get_context("fork").Process(target=fallen, args=[2])).start()
    child.join(60)
    code = child.exitcode
    child.kill()
    assert code == 0


def test_sleeping_threads_do_each_job_once_and_end_when_closed():
    torch.set_num_threads(1)
    counts, target = np.zeros(3000, np.float32), Target.host()
    code = target.compile(lambda _: Rows(0, 1).write(Rows(0, 1).read() + 1))
    kernel = Kernel(code, target, [counts.ctypes.data], threads=7)
    chain = Chain([Call(kernel, is_odd := np.arange(3000) % 2 == 1)] * 2, 3000, threads=7)
    before = set(threading.enumerate())
    for _ in range(3000):
        chain()
    assert len(started := set(threading.enumerate()) - before) == 6
    np.testing.assert_array_equal(counts, 6000 * is_odd)
    chain.close()
    assert not any(thread.is_alive() for thread in started)


def test_threads_that_were_not_closed_end_even_if_collected_under_the_lock_that_they_need_for_that():
    """The garbage collector can run anywhere, such as within `Thread.start`, which holds that lock."""
    program = """if True:
        import threading
        from abreast.jit.sleepers import Sleepers

        sleepers = Sleepers(2)
        _, *threads = threading.enumerate()
        with threading._active_limbo_lock:
            del sleepers
        for thread in threads:
            thread.join()
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


@pytest.mark.parametrize("columns", [1, 37])
def test_a_chain_copies_the_rows_of_its_mask_and_no_others(columns):
    source = np.random.default_rng(0).integers(1, 256, (203, columns), np.uint8)
    target = np.zeros_like(source)
    mask = np.arange(203) % 3 == 1
    Chain([copy_call(source, target, mask)], 203, threads=2)()
    np.testing.assert_array_equal(target, source * mask[:, None])
