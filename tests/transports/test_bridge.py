import dataclasses
import mmap
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.profiler import profile

import abreast
from abreast.conformance.subject import controls
from abreast.transports import TransferStats
from abreast.transports.local import aligned_bytes


def moved(sim, act):
    before = dataclasses.asdict(sim.transfer_stats)
    act()
    return TransferStats(
        **{name: x - before[name] for name, x in dataclasses.asdict(sim.transfer_stats).items()}
    )


def test_on_the_cpu_nothing_is_copied(hoppers):
    sim = hoppers()
    sim.step(), sim.reset([1])
    assert sim.transfer_stats == TransferStats()


def test_a_step_is_one_transfer_each_way_without_what_has_not_changed(hoppers):
    sim = hoppers(1024, bridge=True, params=["geom_solimp"])
    controls_and_flags, state_body_and_sensors = 4 + 1, 4 * (8 + 7 + 13 + 7) + 1
    plain = moved(sim, lambda: sim.step(controls(1, 1024)[0], 4))
    assert plain == TransferStats(1, 1, 1024 * controls_and_flags, 1024 * state_body_and_sensors, 1)
    pushed = moved(sim, lambda: (sim.set_wrench("base", np.ones((1024, 6))), sim.step()))
    assert (pushed.to_host, pushed.bytes_to_host - plain.bytes_to_host) == (1, 1024 * 4 * (1 + 3 * 6))
    assert moved(sim, sim.step) == plain


def test_a_reset_moves_only_its_rows(hoppers):
    sim = hoppers(1024, bridge=True, params=["body_mass"])
    one, three = (
        moved(sim, lambda ids=ids: sim.reset(ids, params={"body_mass": np.ones((len(ids), 3))}))
        for ids in ([9], [700, 3, 5])
    )
    assert three == TransferStats(1, 1, 3 * one.bytes_to_host, 3 * one.bytes_to_device, 1)
    assert one.bytes_to_host + one.bytes_to_device < 500


def test_the_bridge_allocates_nothing_in_the_loop(hoppers):
    bridge, rows = hoppers(64, bridge=True)._transport, torch.arange(64)
    with profile(profile_memory=True) as recorded:
        bridge.step(1, "wrench")
        bridge.set_rows(rows, ["qpos", "qvel"], restart=True)
    assert len(recorded.events()) > 10 and not any(event.cpu_memory_usage for event in recorded.events())


def test_buffers_to_pin_share_no_page():
    assert all(
        buffer.data_ptr() % mmap.PAGESIZE == 0 for buffer in [aligned_bytes(256, "cpu") for _ in range(4)]
    )


def test_a_bridge_that_is_dropped_cleans_up():
    sim, done = abreast.Sim("go2", 1, "mujoco", bridge=True), []
    sim._transport._pinning.callback(done.append, True)
    del sim
    assert done


def test_a_device_that_is_not_there_is_named(hoppers):
    with pytest.raises(ValueError, match="no device 'cuda:99'"):
        hoppers(device="cuda:99")


@pytest.mark.slow
def test_a_task_and_its_learner_run_on_a_second_device(tmp_path):
    flags = "train go2-walk-robust --device elsewhere --backend mujoco --num-envs 4"
    flags += " --iterations 1 --symmetry augment"
    script = Path(__file__).parents[1] / "second_device.py"
    subprocess.run(
        [sys.executable, script, *flags.split(), "--threads", "1", "--out", tmp_path / "run"], check=True
    )
    assert abreast.load_policy(tmp_path / "run").mean.any()
