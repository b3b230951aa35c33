"""What only a GPU can show. `python make.py test-gpu` runs these, and prints their figures."""

import importlib.util
import os
import time

import mujoco
import numpy as np
import pytest
import torch

import abreast
from abreast.bench import physics
from abreast.bench.accuracy import step_errors
from abreast.bench.workload import SUBSTEPS, converged, random_controls
from abreast.cli import main
from abreast.conformance import CHECKS, Subject
from abreast.policy.evaluate import evaluate
from abreast.scan import HeightScan, grid
from abreast.scene import load_model
from abreast.scene.terrain import Terrain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")
PLACEMENTS = {
    "lanes": {"backend": "lanes"},
    "lanes over CUDA IPC": {"backend": "lanes", "worker": True},
    "lanes over the host bridge": {"backend": "lanes", "bridge": True},
    "lanes in a worker, over the host bridge": {"backend": "lanes", "bridge": True, "worker": True},
}
BACKENDS = ["lanes"]
if importlib.util.find_spec("mujoco_warp"):
    PLACEMENTS |= {"warp": {"backend": "warp"}, "warp over CUDA IPC": {"backend": "warp", "worker": True}}
    BACKENDS += ["warp"]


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


@pytest.mark.parametrize("scene", os.environ.get("SCENES", "go2").split())
def test_accuracy_and_speed(scene):
    median, rare = np.percentile(step_errors(converged(load_model(scene)), "lanes", device="cuda"), [50, 99])
    print(f"\n{scene}, {torch.cuda.get_device_name()}: error {median:.0e} (median), {rare:.0e} (p99)")
    for count in (4096, 32_768, 262_144):
        report = physics(scene, ["lanes"], count, steps=10, blocks=3, device="cuda")
        print(
            f"{count:,} environments: {report['engines']['lanes']['physics_step_fps']['mean']:,.0f} steps/s"
        )
    assert median <= 1e-5 and rare <= 1e-3


def test_a_height_scan_is_as_on_the_cpu():
    Terrain(levels=2).add_to(spec := mujoco.MjSpec())
    scan, pos = (
        HeightScan(spec, grid([0, 0.5], [0, 0.3])),
        12 * torch.rand(999, 2, generator=torch.Generator()),
    )
    torch.testing.assert_close(scan(pos.cuda()).cpu(), scan(pos), atol=1e-4, rtol=0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_step_and_a_reset_by_mask_wait_for_nothing(backend):
    with abreast.Sim("go2", 64, backend, "cuda", params=["body_mass"]) as sim:
        mask, masses = torch.arange(64, device="cuda") < 9, sim.param("body_mass") * 2
        torch.cuda.set_sync_debug_mode("error")
        try:
            sim.step(substeps=2), sim.reset(mask, params={"body_mass": masses})
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert torch.equal(sim.param("body_mass")[:9], masses[:9])


@pytest.mark.parametrize("backend", BACKENDS)
def test_training(backend, tmp_path):
    pytest.importorskip("rsl_rl")
    main(["train", "cartpole", "--device", "cuda", "--backend", backend, "--out", str(tmp_path / "run")])
    with abreast.make("cartpole", 32, "mujoco") as env:
        assert evaluate(env, abreast.load_policy(tmp_path / "run"))["success"].mean > 0.9


def test_a_step_of_a_task_is_compiled_and_waits_for_nothing():
    with abreast.make("go2-walk-robust", 256, "lanes", "cuda") as env:
        actions = torch.zeros(256, env.num_actions, device="cuda")
        env.stagger()
        for _ in range(20):
            env.step(actions)
        torch.cuda.set_sync_debug_mode("error")
        try:
            steps = [env.step(actions) for _ in range(200)]
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert env.compiler.left_to_torch == {} and any(len(x.info["episodes"]["ids"]) for x in steps)
