import dataclasses

import pytest
import torch
from tasks import age, counting

from abreast import Env
from abreast.conformance.subject import controls
from abreast.env import Action, Mirror, Motors, Observation, mirror
from abreast.tasks import load_task


def ahead(env, draw):
    """Never a command to stand, so that a robot and its image both step from the start."""
    return draw.uniform(0.2, 0.6, 3)


def exact(name):
    """The task without what is random, and with the one lopsided thing about a Go2 evened out."""
    task = load_task(name)
    model = task.scene.compile()
    if name == "go2-walk":
        model.body_iquat[1], model.site_pos[:, 1] = (1, 0, 0, 0), 0
    seen = {name: dataclasses.replace(term, noise=None) for name, term in task.observations["actor"].items()}
    commands = {name: dataclasses.replace(x, sample=ahead) for name, x in task.commands.items()}
    motors = task.motors and Motors(delay=1)
    return dataclasses.replace(
        task,
        scene=model,
        randomise={},
        motors=motors,
        commands=commands,
        observations={**task.observations, "actor": seen},
    )


@pytest.mark.parametrize("name", ["go2-walk", "cartpole"])
def test_a_mirrored_state_and_action_give_the_mirrored_observation(backend, name):
    env, image = (Env(exact(name), 16, backend) for _ in range(2))
    reflect, gaps = env.mirror, []
    for actions in torch.tensor(controls(12, 16, size=env.num_actions)):
        image.sim.set_state(None, reflect.qpos(env.sim.qpos), reflect.qvel(env.sim.qvel))
        if name == "go2-walk":
            image.commands["velocity"][:] = env.commands["velocity"] * torch.tensor([1, -1, -1])
            image.age[:] = env.age + 12  # half a stride on, the other pair of legs swings
        step, mirrored = env.step(actions), image.step(reflect.actions(actions))
        for group, expected in reflect.observations(step.final_obs).items():
            gaps.append((mirrored.final_obs[group] - expected).abs().amax(1))
            assert (step.final_obs[group] - expected).abs().max() > 0.1
    assert torch.cat(gaps).quantile(0.95) < 1e-3


def test_every_step_of_a_history_is_mirrored():
    pair = Observation(lambda env: env.sim.qpos[:, :2], history=2, mirror=mirror.each(["left", "right"]))
    env = Env(counting(observations={"actor": {"pair": pair}}, mirror=Mirror({"left": "right"})), 1)
    assert env.mirror.observations({"actor": torch.arange(4.0)})["actor"].tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize(
    ("swaps", "rule", "message"),
    [
        ({}, mirror.vector, "rule is for 3"),
        ({"hip": "knee"}, mirror.SAME, "'hip' to 'knee', which is not there"),
    ],
)
def test_a_mirror_that_does_not_fit_is_refused(swaps, rule, message):
    with pytest.raises(ValueError, match=message):
        Env(counting(observations={"actor": {"age": Observation(age, mirror=rule)}}, mirror=Mirror(swaps)), 1)


def test_a_rule_is_missed_only_when_its_image_is_asked_for():
    groups = {"actor": {"known": Observation(age, mirror=mirror.OPPOSITE)}, "critic": {"new": age}}
    action = Action(to_ctrl=lambda _, actions: actions)
    env = Env(counting(observations=groups, action=action, mirror=Mirror({})), 1, "mujoco")
    assert env.mirror.observations({"actor": torch.ones(1)})["actor"] == -1
    with pytest.raises(ValueError, match="observation 'new' needs a rule"):
        env.mirror.observations(env.observe())
    with pytest.raises(ValueError, match="the action needs a rule"):
        env.mirror.actions(torch.ones(1))


def test_joints_that_are_not_each_others_image_are_refused():
    with pytest.raises(ValueError, match="not each other's image"):
        Env(dataclasses.replace(load_task("go2-walk"), mirror=Mirror({"hip": "calf"})), 1)


@pytest.mark.parametrize("field", ["key_qpos", "key_ctrl"])
def test_a_stance_with_one_leg_ahead_is_said_to_have_no_exact_mirror(field):
    task = exact("go2-walk")
    getattr(task.scene, field)[0, -2] += 0.2
    with pytest.warns(UserWarning, match="mirror is not exact.*R[LR]_thigh"):
        Env(task, 1, "mujoco")
