"""Kernels for other systems. LLVM's loader ends the process over a call that leaves a kernel."""

import ctypes
import dataclasses
import platform

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch
from fusing import Compiled
from random_models import EXACT, random_model

import abreast
from abreast.arena import Request
from abreast.env import Recipe
from abreast.jit import chain, elementary, phases, routines, sleepers
from abreast.jit.codegen import Target, load
from abreast.jit.memory import Variable
from abreast.jit.rows import Rows
from abreast.jit.symbols import undefined_symbols
from abreast.lanes.build import step_kernel
from abreast.learn.ppo import PPO, Batch
from abreast.scan import HeightScan

ELF = b"\x7fELF"
MACH_O = b"\xcf\xfa\xed\xfe"
SYSTEMS = {
    "Windows": (Target("x86_64-pc-windows-msvc", "haswell", "+avx2,+fma,+sse4.1", 8), ELF),
    "Windows with SSE2 alone": (Target("x86_64-pc-windows-msvc", "x86-64", "+sse2", 4), ELF),
    "macOS on Arm": (Target("arm64-apple-darwin24.0.0", "apple-m1", "+neon", 4), MACH_O),
    "Linux on Arm": (Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 4), ELF),
}


@pytest.fixture(params=SYSTEMS)
def system(request):
    return SYSTEMS[request.param]


@pytest.fixture
def foreign_kernels(system, monkeypatch, tmp_path):
    """Every program that is traced for this machine is compiled for the other system too."""
    # A kernel that is found in the cache is not traced.
    monkeypatch.setenv("ABREAST_CACHE", str(tmp_path))
    target, _ = system
    kernels = []
    source = Target.source

    def for_both(host, program):
        kernels.append(target.assemble(source(target, program)))
        return source(host, program)

    monkeypatch.setattr(Target, "source", for_both)
    return kernels


def test_a_call_to_the_c_library_is_found_and_refused(system):
    target, _ = system
    code = target.assemble("""
        declare float @hypotf(float, float)
        define float @run(float %x) {
          %y = call float @hypotf(float %x, float %x)
          ret float %y
        }""")
    assert [name.lstrip("_") for name in undefined_symbols(code)] == ["hypotf"]
    with pytest.raises(RuntimeError, match="hypotf from outside itself"):
        load(code, target)


def test_the_learner_calls_nothing_outside_itself(foreign_kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("ABREAST_CACHE", str(tmp_path))
    recipe = Recipe(actor_layers=(19,), critic_layers=(800,), activation="gelu", symmetry="augment")
    PPO(recipe, Batch.allocate(1, 1, {"actor": 21}, 5), torch.Generator())
    assert [undefined_symbols(code) for code in foreign_kernels] == [[]]


def test_the_routines_that_steer_kernels_and_threads_do_not_either(system):
    target, _ = system
    steering = phases._run_phases, chain._run_blocks, chain._copy_rows
    for routine in (*steering, sleepers._lead, sleepers._serve, sleepers._dismiss):
        assert undefined_symbols(target.assemble(routines.source_of(routine, target))) == []


def test_the_physics_calls_nothing_outside_itself(system):
    target, magic = system
    code = step_kernel(random_model(701, EXACT, "hfield"), Request(), target)
    assert code.startswith(magic) and undefined_symbols(code) == []


def test_nor_do_scans_and_the_functions_of_terms(foreign_kernels):
    scan = HeightScan(random_model(701, EXACT, "hfield"), [[0.1, 0.2]])
    names = "exp log log1p expm1 sin cos tan asin acos atan tanh floor sqrt"

    def mixed(x):
        wholes = x.long() % 7 * x[:, :1].long()
        return x.atan2(x + 1) + x.hypot(x + 1) + x**1.5 + x % 0.3 + x.double().floor() + wholes

    functions = {name: getattr(torch, name) for name in names.split()} | {"mixed": mixed, "heights": scan}
    kernel = Compiled(functions, x := torch.rand(2, 3))
    kernel(x)
    assert not kernel.obstacles
    assert [undefined_symbols(code) for code in foreign_kernels] == [[], []]  # The scan has its own too.


@pytest.mark.slow
def test_nor_does_a_whole_walking_task(foreign_kernels):
    with abreast.make("go2-walk", 2, "mujoco", threads=1) as env:
        env.reset()
        env.step(torch.zeros(2, 12))
    assert foreign_kernels and not any(map(undefined_symbols, foreign_kernels))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it runs x86 code")
def test_a_kernel_for_windows_takes_its_argument_as_windows_gives_it_and_probes_its_stack():
    def program(_):
        values = Variable(Rows(0, 300).read()).value
        Rows(0, 300).write(values + elementary.exp(values[0]))

    windows = dataclasses.replace(Target.host(), triple="x86_64-pc-windows-msvc")
    kernel = load(windows.compile(program), windows)
    caller = Target.host().assemble(f"""
        define {Target.host().convention} void @call(ptr %function, ptr %job) {{
          call win64cc void %function(ptr %job)
          ret void
        }}""")
    library = load(caller, Target.host())
    values = np.arange(300, dtype=np.float32)
    arrays = np.array([values.ctypes.data])
    rows = np.array([0])
    scratch = torch.zeros(2**16)
    job = np.array([arrays.ctypes.data, rows.ctypes.data, 1, 0, scratch.data_ptr(), 0, 0])
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(library.get_function_address("call"))
    call(kernel.get_function_address("run"), job.ctypes.data)
    np.testing.assert_array_equal(values, np.arange(300) + 1)
    assert "subq\t$4096, %rsp" in windows.machine().emit_assembly(
        llvm.parse_assembly(windows.source(program))
    )
