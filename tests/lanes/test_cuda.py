"""The CUDA target, as far as it can be tested without a GPU. Its conformance is in tests/engines."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from oracle import assert_close, random_states, stepped_on
from random_models import EVERY, random_model
from scenes import box
from tasks import flat, lively
from torch.utils._python_dispatch import TorchDispatchMode

import abreast
from abreast.cli import main
from abreast.engines import lanes_cuda
from abreast.engines.contract import UnsupportedSceneError
from abreast.jit.warps import WarpTarget
from abreast.transports import placement

EMULATED = "abreast.engines.lanes_cuda:CudaLanesEngine"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs CUDA's ptxas")
@pytest.mark.parametrize("robot", os.environ.get("SCENES", "go2 panda g1").split())
def test_a_scenes_ptx_assembles(robot, tmp_path):
    main(["compile", robot, "--target", "cuda", "--out", str(ptx := tmp_path / "step.ptx")])
    assert "vote.sync.any" in ptx.read_text()
    for gpu in ("sm_80", "sm_90"):
        # The quickest level. The others refuse nothing more.
        subprocess.run(["ptxas", "-O1", "-arch", gpu, ptx, "-o", tmp_path / "step.cubin"], check=True)


@pytest.mark.parametrize(("seed", "shapes", "ground"), [(500, EVERY, "boxes"), (701, EVERY, "hfield")])
def test_contacts_and_terrain_are_as_on_the_cpu(seed, shapes, ground):
    """With more rows than the two warps take at once."""
    model = random_model(seed, shapes, ground)
    states = random_states(model, 70)
    assert_close(stepped_on(EMULATED, model, states, 4)[1], stepped_on("lanes", model, states, 4)[1])


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(func.overloadpacket.__name__)
        return func(*args, **kwargs or {})


def test_a_step_of_a_task_is_compiled_and_reads_nothing_back():
    ours, theirs = abreast.Env(lively(), 70, EMULATED), abreast.Env(lively(), 70, "lanes", compile=False)
    actions = torch.linspace(-1, 1, 70)[:, None]
    ended = 0
    for number in range(1, 40):
        sim, buffers = ours.snapshot()
        theirs.restore(type(ours.snapshot())(sim._replace(backend="lanes"), buffers))
        with Operations() as operations:
            step = ours.step(actions)
        if number not in (1, 2, 16):  # These are checked against torch.
            assert set(operations.names) <= {"copy_", "clone", "bitwise_not", "amax", "select", "detach"}
        expected = theirs.step(actions)
        torch.testing.assert_close(flat(step), flat(expected), atol=2e-3, rtol=1e-3)
        torch.testing.assert_close(step.info, expected.info, atol=2e-3, rtol=1e-3)
        ended += len(step.info["episodes"]["ids"])
    assert ended >= 70 and ours.compiler.left_to_torch == {}


def test_a_tasks_terms_compile_for_cuda(monkeypatch):
    source, modules = WarpTarget.source, []

    def for_both(target, program):
        modules.append(WarpTarget.cuda().assemble(source(WarpTarget.cuda(), program)).decode())
        return source(target, program)

    env = abreast.Env(lively(), 3, EMULATED)
    monkeypatch.setattr(WarpTarget, "source", for_both)
    env.step(torch.zeros(3, 1))
    assert len(modules) > 3 and all(".entry run" in ptx and ".extern" not in ptx for ptx in modules)


@pytest.fixture
def cpu_as_gpu(monkeypatch):
    monkeypatch.setattr(placement, "is_gpu", lambda _: True)


def test_a_sim_on_a_gpu_keeps_its_masks_there(cpu_as_gpu):
    sim = abreast.Sim(box(height=1), 3, params=["body_mass"])
    sim.reset(torch.tensor([True, True, False]), params={"body_mass": [[0, -1], [0, 2], [0, 3]]})
    assert sim.diverged.tolist() == [True, False, False]
    assert sim.param("body_mass")[:, 1].tolist() == [1, 2, 1]


def test_training_that_fell_back_to_the_bridge_ends_and_resumes(cpu_as_gpu, monkeypatch, tmp_path, capsys):
    def fail(*_):
        raise OSError("cuModuleLoadData failed")

    monkeypatch.setattr(lanes_cuda, "WarpKernel", fail)
    monkeypatch.setattr(lanes_cuda, "step_kernel", lambda *_: b"")
    monkeypatch.chdir(tmp_path)
    start = "train cartpole --iterations 1 --num-envs 8 --threads 1"
    with pytest.raises(SystemExit, match=r"cuModuleLoadData failed.*--bridge"):
        main(f"{start} --backend lanes".split())
    for words in (f"{start} --out a", "train --resume a --iterations 2", f"{start} --backend lanes --bridge"):
        main(words.split())
        assert "Watch it" in capsys.readouterr().out


def test_a_kernel_that_differs_from_the_cpus_is_refused_and_auto_goes_on(cpu_as_gpu, monkeypatch, caplog):
    right = lanes_cuda.step_kernel
    monkeypatch.setattr(lanes_cuda, "step_kernel", lambda _, *rest: right(box('gravity="0 0 -3"'), *rest))
    with pytest.raises(UnsupportedSceneError, match=r"qvel differs by .* from the CPU's.*bridge=True"):
        abreast.Sim(box(height=1), 1, "lanes")
    sim = abreast.Sim(box(height=1), 1)
    sim.step()
    assert "over the host bridge" in caplog.text
    np.testing.assert_allclose(sim.qvel[0, 2], -9.81 * 0.002, 1e-5)


@pytest.fixture
def no_verdicts(cpu_as_gpu, monkeypatch, tmp_path):
    """A cache of its own, so that the trial runs and its verdict reaches no other test."""
    monkeypatch.setenv("ABREAST_CACHE", str(tmp_path))


def test_a_kernel_that_faults_ends_this_run_and_sends_the_next_to_the_bridge(no_verdicts, caplog):
    def fault(*_):
        patch.setattr(torch.Tensor, "item", fault)
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered\nFor debugging")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match=r"encountered\).*new process"):
        patch.setattr(lanes_cuda.WarpKernel, "__call__", fault)
        abreast.Sim(box(height=1), 1)
    abreast.Sim(box(height=1), 1).step()
    assert "over the host bridge" in caplog.text and "faulted in a trial" in caplog.text


def test_a_lack_of_memory_falls_back_though_the_trial_has_passed(no_verdicts, caplog):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    for _ in ("before the trial", "after it"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(lanes_cuda.WarpKernel, "_warps_with_scratch", full)
            abreast.Sim(box(height=1), 1).step()
        assert "over the host bridge" in caplog.text and "out of memory" in caplog.text
        caplog.clear()
        abreast.Sim(box(height=1), 1).step()
        assert "bridge" not in caplog.text


def test_a_stack_that_does_not_fit_is_named_with_its_size(monkeypatch):
    module = pytest.importorskip("abreast.jit.driver")
    stack_limit, free = [1024], [3e9]

    def call(name, *arguments):
        assert hasattr(module.driver, name)
        if name == "cuCtxSetLimit":
            if arguments[1] * 132 * 2048 > free[0]:
                raise OSError("cuCtxSetLimit failed with CUDA_ERROR_OUT_OF_MEMORY")
            stack_limit[0] = arguments[1]
        return {"cuFuncGetAttribute": 13_900, "cuCtxGetLimit": stack_limit[0]}.get(name)

    h100 = SimpleNamespace(name="H100", multi_processor_count=132, max_threads_per_multi_processor=2048)
    monkeypatch.setattr(module, "_call", call)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: h100)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free[0], 80e9))
    loaded = module.Module(b"", torch.device("cuda:0"))
    with pytest.raises(OSError, match=r"stack needs 3\.8 GB, and 3\.0 GB are free"):
        loaded.reserve_stack()
    free[0] = 4e9
    loaded.reserve_stack()
    loaded.close()
    assert stack_limit == [13_900]
