import dataclasses
import subprocess
import sys

import pytest
from oracle import scene

import abreast
from abreast.jit.codegen import Target

BALL = '<body name="ball" pos="0 0 1"><freejoint/><geom size=".1" mass="{}"/></body>'


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("ABREAST_CACHE", str(tmp_path))
    return tmp_path / "kernels"


def fall(mass=1, **options):
    with abreast.Sim(scene(BALL.format(mass)), options.pop("num_envs", 1), "lanes", **options) as sim:
        sim.step(substeps=5)
        return sim.qvel[0, 2].item()


def test_a_second_start_compiles_nothing(kernels, monkeypatch):
    first = fall()
    monkeypatch.delattr(Target, "compile")
    assert fall(num_envs=50, threads=1) == first == pytest.approx(-0.0981)


def test_all_that_shapes_a_kernel_is_in_its_key(kernels, monkeypatch):
    fall(), fall(mass=2), fall(bodies=["ball"]), fall(params=["gravity"])
    wider = dataclasses.replace(Target.host(), width=2 * Target.host().width)
    monkeypatch.setattr(Target, "host", lambda: wider)
    fall()
    assert len(list(kernels.iterdir())) == 5


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda code: code[:999], lambda code: code[:-99] + bytes(99)]
)
def test_a_damaged_kernel_is_rebuilt(kernels, damage):
    expected = fall()
    [path] = kernels.iterdir()
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert fall() == expected and path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_only_warns(kernels, caplog):
    kernels.write_text("a file in the way")
    assert fall() == pytest.approx(-0.0981)
    assert "ABREAST_CACHE" in caplog.text


def test_processes_that_start_together_share_one_kernel(kernels, tmp_path):
    (tmp_path / "ball.xml").write_text(f"<mujoco><worldbody>{BALL.format(1)}</worldbody></mujoco>")
    script = "import abreast; s = abreast.Sim('ball.xml', 1, 'lanes'); s.step(); print(s.qvel[0, 2].item())"
    starts = [
        subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    assert [float(start.communicate()[0]) for start in starts] == pytest.approx([-0.01962] * 3)
    assert len(list(kernels.iterdir())) == 1
