"""What only a GPU can show. `make test-gpu` runs these, and prints their figures."""

import time

import numpy as np
import pytest
import torch

import abreast
from abreast.bench.workload import SUBSTEPS, random_controls
from abreast.cli import main
from abreast.conformance import CHECKS, Subject
from abreast.policy.evaluate import evaluate

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")
PLACEMENTS = {
    "lanes over the host bridge": {"backend": "lanes", "bridge": True},
    "lanes in a worker, over the host bridge": {"backend": "lanes", "bridge": True, "worker": True},
    "warp": {"backend": "warp"},
    "warp over CUDA IPC": {"backend": "warp", "worker": True},
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_conformance(placement, check):
    with Subject(device="cuda", **PLACEMENTS[placement]) as subject:
        check(subject)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_go2_on_a_side_stream_matches_the_cpu(placement):
    with (
        torch.cuda.stream(torch.cuda.Stream()),
        abreast.Sim("go2", 4096, device="cuda", **PLACEMENTS[placement]) as sim,
    ):
        ctrl, reference = (
            random_controls(sim.model, 4096, np.random.default_rng(0)),
            abreast.Sim("go2", 4096, "mujoco"),
        )
        on_device = torch.tensor(ctrl, device="cuda")
        sim.step(on_device, SUBSTEPS), reference.step(ctrl, SUBSTEPS)
        error = (sim.qvel.cpu() - reference.qvel).abs().amax(1).median().item()
        began = time.perf_counter()
        for _ in range(50):
            sim.step(on_device, SUBSTEPS)
        torch.cuda.synchronize()
        rate = 50 * 4096 * SUBSTEPS / (time.perf_counter() - began)
        print(f"\n{placement}, {torch.cuda.get_device_name()}: {rate:,.0f} steps/s, error {error:.0e}")
    assert error < 1e-3


def test_a_step_and_a_reset_by_mask_wait_for_nothing_on_warp():
    with abreast.Sim("go2", 64, "warp", "cuda", params=["body_mass"]) as sim:
        mask, masses = torch.arange(64, device="cuda") < 9, sim.param("body_mass") * 2
        torch.cuda.set_sync_debug_mode("error")
        try:
            sim.step(substeps=2), sim.reset(mask, params={"body_mass": masses})
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert torch.equal(sim.param("body_mass")[:9], masses[:9])


@pytest.mark.parametrize("backend", ["lanes", "warp"])
def test_training(backend, tmp_path):
    main(["train", "cartpole", "--device", "cuda", "--backend", backend, "--out", str(tmp_path / "run")])
    with abreast.make("cartpole", 32, "mujoco") as env:
        assert evaluate(env, abreast.load_policy(tmp_path / "run"))["success"].mean > 0.9
