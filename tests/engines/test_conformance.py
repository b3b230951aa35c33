import pytest
from pythons import python_for

from abreast.conformance import CHECKS, Subject
from abreast.engines.contract import UnsupportedSceneError

PLACEMENTS = {
    "lanes": lambda: Subject("lanes"),
    "lanes for CUDA, one thread at a time": lambda: Subject("abreast.engines.lanes_cuda:CudaLanesEngine"),
    "mujoco": lambda: Subject("mujoco"),
    "warp": lambda: Subject("warp"),
    "lanes in a worker, over the bridge": lambda: Subject("lanes", worker=True, bridge=True),
    "mujoco in a worker": lambda: Subject("mujoco", worker=True),
    "mujoco over the bridge": lambda: Subject("mujoco", bridge=True),
    "mujoco 3.2.3 on Python 3.8": lambda: Subject("mujoco", worker=python_for("py38")),
    "physx": lambda: Subject("physx", worker=python_for("physx")),
}
REFUSED_BY_PHYSX = {"a_mocap_body_moves_at_once_until_a_reset", "gravity_varies"}


def group(placement):
    """Warp's kernels take minutes to compile, so its tests share one process."""
    return [pytest.mark.xdist_group("warp")] * (placement == "warp")


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("placement", [pytest.param(name, marks=group(name)) for name in PLACEMENTS])
def test_conformance(placement, check):
    with PLACEMENTS[placement]() as subject:
        if placement == "physx" and check.__name__ in REFUSED_BY_PHYSX:
            with pytest.raises(UnsupportedSceneError):
                check(subject)
        else:
            check(subject)


@pytest.mark.parametrize("engine", ["IgnoresResets", "SwapsVelocities", "MixesRows"])
def test_the_suite_catches_a_broken_engine(engine):
    def fails(check):
        with Subject(f"broken_engines:{engine}") as subject:
            try:
                check(subject)
            except AssertionError:
                return True

    assert any(map(fails, CHECKS))
