import multiprocessing
import sys

import pytest
import torch
from scenes import hopper

import abreast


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
