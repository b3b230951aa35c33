import gc
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from pythons import python_for
from scenes import hopper
from tasks import lively, rollout

import abreast
from abreast.arena import layout
from abreast.conformance.subject import controls
from abreast.scene import plain
from abreast.transports import WorkerError, remote
from abreast.worker import messages

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
PRINT, RAISE, DIE, HANG, INTERRUPT = ([[float(i)]] for i in range(1, 6))


def counter(count=1, worker=True):
    return abreast.Sim(hopper(), count, "foreign_engine:Counter", worker=worker)


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_worker_gives_the_same_bits(backend, is_compiled):
    """But for events on lanes, which are compiled only in this process and round otherwise in torch."""
    sequence, rounding = controls(40, 9), 2e-5 * (is_compiled and backend == "lanes")
    with abreast.Env(lively(), 9, backend, worker=True, compile=is_compiled) as env:
        expected = rollout(abreast.Env(lively(), 9, backend, compile=is_compiled), sequence)
        torch.testing.assert_close(rollout(env, sequence), expected, rtol=0, atol=rounding)


def test_a_foreign_python_needs_neither_abreast_nor_the_engines_package_installed():
    with counter(worker=python_for("py38")) as sim:
        sim.step(substeps=7)
        assert sim.qpos[0, 0] == 7 and sim.qvel[0, 1:3].tolist() == [8, False]


def test_a_foreign_python_that_cannot_run_the_engine_is_named():
    with pytest.raises(ValueError, match=r"has Python 3.8 and MuJoCo 3.2.3"):
        abreast.Sim(hopper(), 1, "lanes", worker=python_for("py38"))
    with pytest.raises(FileNotFoundError, match="nowhere/python"):
        counter(worker="nowhere/python")


@pytest.mark.parametrize("module", [layout, plain])
def test_the_handshake_checks_versions(monkeypatch, module):
    monkeypatch.setattr(module, "VERSION", 99)
    with pytest.raises(WorkerError, match="version 99"):
        counter()


def test_what_an_engine_prints_disturbs_neither_the_protocol_nor_our_output(capfd):
    with counter() as sim:
        sim.step(PRINT), sim.step(PRINT)
        assert sim.qpos[0, 0] == 2 and capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("misdeed", "message"),
    [
        (RAISE, r'(?s)KeyError.*foreign_engine.py", line'),
        (DIE, "killed by SIGKILL during step"),
        (HANG, "hung in step"),
    ],
)
def test_after_a_fault_it_refuses_work_and_still_closes(monkeypatch, misdeed, message):
    sim = counter()
    sim.step(substeps=3)
    monkeypatch.setenv("ABREAST_WORKER_TIMEOUT", "1" if misdeed == HANG else "5")
    with pytest.raises(WorkerError, match=message):
        sim.step(misdeed)
    with pytest.raises(WorkerError, match="failed earlier"):
        sim.reset()
    sim.close(), sim.close()
    assert sim.qpos[0, 0] == 3 and not is_running(int(sim.qvel[0, 0]))


def test_ctrl_c_in_mid_step_leaves_it_usable():
    with counter() as sim:
        with pytest.raises(KeyboardInterrupt):
            sim.step(INTERRUPT)
        sim.step([[0.0]])
        assert sim.qpos[0, 0] == 2


def test_a_stuck_worker_does_not_outlive_a_killed_parent_or_its_forks():
    script = """if True:
        import os, time, abreast, scenes
        sim = abreast.Sim(scenes.hopper(), 1, "foreign_engine:Counter", worker=True)
        if not (fork := os.fork()):
            time.sleep(600)
        print(int(sim.qvel[0, 0]), fork, flush=True)
        sim.step([[4.0]])"""
    tests, named = Path(__file__).parents[1], set(Path(remote.SHARED_FOLDER).iterdir())
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", script], cwd=tests, **output) as parent:
        worker, fork = map(int, parent.stdout.readline().split())
        assert parent.stdout.readline() == b"stuck\n"
        parent.kill()
    deadline = time.monotonic() + 5
    while is_running(worker) and time.monotonic() < deadline:
        time.sleep(0.05)
    outlived = is_running(worker)
    os.kill(fork, signal.SIGKILL)
    assert not outlived and set(Path(remote.SHARED_FOLDER).iterdir()) <= named


def test_a_worker_starts_beside_torchs_threads_and_outlasts_the_thread_that_made_it():
    torch.set_num_threads(2)
    with ThreadPoolExecutor(2) as pool:
        busy, made = (
            pool.submit(lambda: [torch.ones(500, 500).square().sum() for _ in range(200)]),
            pool.submit(counter),
        )
    with made.result() as sim:
        sim.step()
        assert sim.qpos[0, 0] == 1 and busy.result()


def test_many_cycles_leak_nothing():
    """Set CYCLES=200 for the long run."""

    def held():
        gc.collect()
        return len(list(Path("/proc/self/fd").iterdir())), Path("/proc/self/maps").read_text().count(
            remote.SHARED_FOLDER
        )

    def cycle(number):
        sim = counter(64)
        pid = int(sim.qvel[0, 0])
        if number % 3 == 0:
            os.kill(pid, signal.SIGKILL)
        if number % 3 != 2:  # the rest are only dropped
            sim.close()
        return pid

    before = held()
    pids = [cycle(number) for number in range(int(os.environ.get("CYCLES", 21)))]
    assert held() == before and not any(Path(f"/proc/{pid}").exists() for pid in pids)


def test_an_arena_too_large_for_shared_memory_says_its_size(monkeypatch):
    usage = remote.shutil.disk_usage(remote.SHARED_FOLDER)
    monkeypatch.setattr(remote.shutil, "disk_usage", lambda _: usage._replace(free=10**6))
    with pytest.raises(MemoryError, match=r"needs 2\d\.\d MB .* has 1.0 MB free"):
        counter(100_000)


@pytest.mark.parametrize("seed", range(5))
def test_messages_arrive_as_they_were_sent(seed):
    rng = np.random.default_rng(seed)
    shapes = [rng.integers(0, 4, rng.integers(0, 4)) for _ in range(8)]
    arrays = {
        f"é/{i}": np.asarray(rng.normal(size=shape)).astype(rng.choice(["f4", "f8", "i4", "?", "U9"])).T
        for i, shape in enumerate(shapes)
    }
    ours, theirs = socket.socketpair()
    with ours, theirs:
        messages.send(ours, {"verb": "\n}"}, arrays)
        message, received = messages.receive(theirs)
    assert message == {"verb": "\n}"} and received.keys() == arrays.keys()
    for name, values in arrays.items():
        np.testing.assert_array_equal(received[name], values, strict=True)
