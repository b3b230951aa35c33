from typing import get_args

import numpy as np
import pytest
import torch
from tasks import counting

from abreast import Env, load_policy
from abreast.env import Recipe
from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.jit.pointers import Pointer, chunk, chunk_rows
from abreast.learn import Trainer, train
from abreast.policy import Policy, Run
from abreast.policy.activations import ACTIVATIONS
from abreast.policy.export import export
from abreast.policy.network import activation_entry


def policy_with(activation):
    """Of one observation, whose action is the activation itself."""
    tensors = {"mean": torch.zeros(1), "std": torch.ones(1), "squash": torch.tensor(0.0)}
    for i in range(2):
        tensors |= {f"layers.{i}.weight": torch.ones(1, 1), f"layers.{i}.bias": torch.zeros(1)}
    return Policy(tensors | activation_entry(activation))


def test_a_recipe_offers_each_activation():
    assert get_args(Recipe.__annotations__["activation"]) == tuple(ACTIVATIONS)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_lanes_have_torchs_values_and_slopes_and_keep_a_nan(name):
    activation = ACTIVATIONS[name]
    target = Target.host()
    sizes = torch.logspace(-8, 3, 511)
    x = torch.cat([sizes, -sizes, torch.tensor([0.0, torch.nan])])
    values, slopes = torch.zeros(2, len(x))

    def program(_):
        given, *results = (Pointer.array(i) + chunk() * target.width for i in range(3))
        y = activation.in_lanes(given.load())
        results[0].store(y)
        results[1].store(activation.slope(given.load() if activation.slope_takes_input else y))

    kernel = Kernel(target.compile(program), target, [own.data_ptr() for own in (x, values, slopes)], 1)
    kernel(chunk_rows(len(x) // target.width, target.width), 0)
    exact = x.double().requires_grad_()
    expected = activation.in_torch(exact)
    [expected_slopes] = torch.autograd.grad(expected.sum(), exact)
    np.testing.assert_allclose(values, expected.detach(), rtol=5e-7, atol=5e-7)
    np.testing.assert_allclose(slopes[:-1], expected_slopes[:-1], atol=2e-6)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_policy_and_its_export_have_the_activation(name, tmp_path):
    policy = Policy(policy_with(name).state_dict())
    x = torch.linspace(-3, 3, 9)[:, None]
    torch.testing.assert_close(policy(x), getattr(torch.nn.functional, name)(x))
    assert export(policy, Env(counting(), 1, "mujoco"), tmp_path / "policy.onnx") < 1e-6


@pytest.mark.parametrize("learner", ["compiled", "rsl_rl"])
def test_a_run_keeps_its_activation(learner, tmp_path):
    recipe = Recipe(num_envs=2, rollout_steps=2, activation="elu")
    env = Env(counting(), 2, "mujoco")
    run = Run.create(tmp_path / "run", "cartpole", env, recipe, 0)
    train(Trainer(env, recipe, 0, learner=learner), run, 1, lambda _: None)
    assert load_policy(run.folder).activation == Run.open(run.folder).recipe.activation == "elu"


def test_a_reader_that_knows_only_relu_takes_its_files_and_refuses_the_others():
    """Version 0.1 loads a file strictly, into a module that has just the tensors of a ReLU policy."""
    old = policy_with("relu")
    assert {name.partition(".")[0] for name in old.state_dict()} == {"mean", "std", "squash", "layers"}
    with pytest.raises(RuntimeError, match="Unexpected key"):
        old.load_state_dict(policy_with("elu").state_dict())


def test_an_unknown_activation_is_refused():
    with pytest.raises(ValueError, match="'mish' is unknown: upgrade"):
        policy_with("mish")
