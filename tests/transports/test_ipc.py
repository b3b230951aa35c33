"""CUDA IPC's protocol between two real processes, with host memory in the GPU's place."""

import gc
import os

import pytest
import torch
from host_driver import HostDriver
from scenes import box

import abreast
from abreast.conformance import Subject, isolation, parameters
from abreast.transports import WorkerError, placement

pytestmark = pytest.mark.xdist_group("warp")


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "ipc_driver", lambda _: HostDriver)
    monkeypatch.setenv("HOST_DRIVER_FOLDER", str(tmp_path))
    monkeypatch.setenv("HOST_DRIVER_PARENT", str(os.getpid()))

    def since_last_read():
        lines = (tmp_path / "log").read_text().splitlines()
        (tmp_path / "log").write_text("")
        return lines

    return since_last_read


def new_sim():
    return abreast.Sim(box(height=1), 2, "warp", worker=True)


@pytest.mark.parametrize(
    "check", [isolation.ids_come_in_any_order_or_as_a_mask, parameters.a_reset_keeps_the_parameters_not_given]
)
def test_state_and_parameters_go_through_the_shared_arena(check):
    with Subject("warp", worker=True) as subject:
        check(subject)


def test_events_order_each_call_and_the_memory_goes_last(log):
    sim, turn = (
        new_sim(),
        ["parent record ready", "worker wait ready", "worker record done", "parent wait done"],
    )
    log()
    sim.reset(torch.tensor([True, False]), qvel=torch.ones(2, 6))
    sim.step()
    assert log() == turn * 2
    qvel = sim.qvel
    sim.close()
    del sim
    gc.collect()
    events = ["destroy_event done", "destroy_event ready"]
    assert log() == [
        *(f"worker {step}" for step in ["synchronise", *events, "close_memory"]),
        *(f"parent {step}" for step in events),
    ]
    assert qvel[:, 0].tolist() == [1, 0]
    del qvel
    gc.collect()
    assert log() == ["parent free"]


def test_both_sides_must_see_one_gpu(monkeypatch):
    monkeypatch.setenv("HOST_DRIVER_UUID_worker", "other")
    with pytest.raises(WorkerError, match="sees GPU other where its parent sees same"):
        new_sim()


def test_clean_up_tries_every_step_and_reports_each_failure(log, monkeypatch):
    monkeypatch.setenv("HOST_DRIVER_FAILS", "worker destroy_event, parent destroy_event")
    sim = new_sim()
    log()
    with pytest.raises(WorkerError) as failure:
        sim.close()
    assert len(steps := log()) == 6 and all(
        f"{step} failed" in str(failure.value) for step in steps if "destroy" in step
    )


def test_a_row_with_bad_parameters_under_a_device_mask_diverges_and_takes_none():
    sim = abreast.Sim(box(height=1), 3, "warp", params=["body_mass"])
    sim.reset(torch.tensor([True, True, False]), params={"body_mass": [[0, -1], [0, 2], [0, -1]]})
    assert sim.diverged.tolist() == [True, False, False] and sim.param("body_mass")[:, 1].tolist() == [
        1,
        2,
        1,
    ]
