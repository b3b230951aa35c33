import pytest
import torch
from oracle import scene
from pythons import python_for

import abreast
from abreast.engines.contract import UnsupportedSceneError
from abreast.env import terms


def walked(backend, count=24, steps=200, **options):
    """The speed error, the turn error and the share that fell, from the raw state."""
    policy, errors, fell = abreast.load_policy("go2-walk"), [], torch.zeros(count, dtype=bool)
    with abreast.make("go2-walk", count, backend, **options) as env:
        obs = env.reset()
        for _ in range(steps):
            command, step = env.commands["velocity"].clone(), env.step(policy(obs))
            obs, qpos, qvel, fell = step.obs, env.sim.qpos, env.sim.qvel, fell | step.terminated
            velocity = terms.rotate(qpos[:, 3:7] * torch.tensor([1, -1, -1, -1]), qvel[:, :3])
            errors.append(
                [(velocity - command)[:, :2].norm(dim=1).mean(), (qvel[:, 5] - command[:, 2]).abs().mean()]
            )
    return *torch.tensor(errors[50:]).mean(0).tolist(), fell.float().mean().item()


@pytest.mark.parametrize(
    "backend", ["lanes", pytest.param("warp", marks=pytest.mark.xdist_group("warp")), "physx"]
)
def test_the_shipped_go2_walks_as_on_mujoco(backend):
    speed, turn, fell = walked(backend, worker=backend == "physx" and python_for("physx"))
    reference, allowance = walked("mujoco"), 2 if backend == "physx" else 1.1
    assert speed < allowance * reference[0] < 0.25 and turn < allowance * reference[1] < 0.25 and fell < 0.05


@pytest.mark.xdist_group("warp")
def test_warp_names_the_setting_when_contacts_overflow():
    box = '<body pos="0 0 .099"><freejoint/><geom type="box" size=".1 .1 .1"/></body>'
    model = scene(box, rest='<custom><numeric name="warp_nconmax" data="2"/></custom>')
    with pytest.raises(MemoryError, match=r"warp_nconmax \(now 2\)"):
        abreast.Sim(model, 1, "warp").step()


@pytest.mark.xdist_group("warp")
def test_warp_advises_what_helps_for_the_buffer_that_is_full():
    import mujoco_warp as mjw

    from abreast.engines.warp import overflow_message

    model = scene('<body><freejoint/><geom size=".1"/></body>')
    m, d = mjw.put_model(model), mjw.make_data(model, 2, nconmax=3, njmax=7)
    helps = {
        "HFIELD": "fewer rows and columns",
        "EPA_HORIZON": f"ccd_iterations> (now {model.opt.ccd_iterations})",
        "CONTACT_MATCH": "contact_sensor_maxmatch (now 64)",
        "NEFC": "warp_njmax (now 7)",
        "NJMAX_NNZ": "warp_njmax_nnz",
        "TACTILE": "another backend",
        "CCD": "warp_nconmax (now 3)",
    }
    for kind, advice in helps.items():
        message = overflow_message(mjw.OverflowType[kind], m, d)
        assert advice in message and ("nconmax" in message) == (kind == "CCD")
    assert d.naccdmax == d.naconmax


@pytest.mark.parametrize(
    ("backend", "params", "named"),
    [("physx", [], "ball joint 'wrist'"), ("warp", ["geom_size"], "geom_size")],
)
def test_an_engine_refuses_by_name(backend, params, named):
    with pytest.raises(UnsupportedSceneError, match=named):
        abreast.Sim(
            scene('<body><joint name="wrist" type="ball"/><geom size=".1"/></body>'),
            1,
            backend,
            params=params,
        )


def test_physx_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("ABREAST_PHYSX_PYTHON", python_for("py38"))
    with pytest.raises(ImportError, match=r"pip install sapien.*ABREAST_PHYSX_PYTHON"):
        abreast.Sim("go2", 1, "physx")
