"""From a recipe to one of RSL-RL's algorithms, and from its actor to a `Policy`."""

import contextlib
import io
from typing import Any, TypeAlias

import torch
from rsl_rl.algorithms import SAC
from rsl_rl.models import MLPModel, QMLPModel
from rsl_rl.modules import SquashedGaussianDistribution

from abreast.adapters.rsl_rl import PPO, RslRlEnv, with_mirrored
from abreast.env import Recipe
from abreast.learn.quick import QuickGaussian, QuickPPO
from abreast.policy import Policy

Algorithm: TypeAlias = PPO | SAC


def build_algorithm(env: RslRlEnv, recipe: Recipe, group: dict[str, int] | None) -> Algorithm:
    """RSL-RL's PPO or SAC, with the recipe's networks. `group` is `Trainer`'s."""
    obs = env.get_observations()
    if "actor" not in obs.keys():  # noqa: SIM118 (a TensorDict is not a dict)
        raise ValueError('to be trained, a task needs an observation group named "actor"')
    algorithm, distribution, critic_type = (_ppo if recipe.algo == "ppo" else _sac)(env, recipe)
    if recipe.symmetry != "off":
        with_mirrored(env, None, None)
        algorithm["symmetry_cfg"] = {
            "data_augmentation_func": with_mirrored,
            "use_data_augmentation": recipe.symmetry == "augment",
            "use_mirror_loss": recipe.symmetry == "loss",
            "mirror_loss_coeff": recipe.mirror_loss,
        }
    network = {"activation": "relu", "obs_normalization": True}
    config = {
        "algorithm": {**algorithm, "gamma": recipe.gamma},
        "actor": {
            **network,
            "class_name": MLPModel,
            "hidden_dims": recipe.actor_layers,
            "distribution_cfg": distribution,
        },
        "critic": {**network, "class_name": critic_type, "hidden_dims": recipe.critic_layers},
        "obs_groups": {
            "actor": ["actor"],
            "critic": ["critic" if "critic" in env.env.task.observations else "actor"],
        },
        "num_steps_per_env": recipe.rollout_steps,
        "multi_gpu": group,
    }
    # RSL-RL prints its networks.
    with contextlib.redirect_stdout(io.StringIO()):
        return algorithm["class_name"].construct_algorithm(obs, env, config, str(env.device))


def _ppo(env: RslRlEnv, recipe: Recipe) -> tuple[dict[str, Any], dict[str, Any], type]:
    algorithm = {
        "class_name": QuickPPO,
        "num_learning_epochs": recipe.epochs,
        "num_mini_batches": recipe.minibatches,
        "lam": recipe.gae_lambda,
        "entropy_coef": recipe.entropy,
        "learning_rate": recipe.learning_rate,
        "desired_kl": recipe.kl,
        "use_clipped_value_loss": False,
    }
    return (
        algorithm,
        {"class_name": QuickGaussian, "init_std": recipe.action_std, "std_type": "log"},
        MLPModel,
    )


def _sac(env: RslRlEnv, recipe: Recipe) -> tuple[dict[str, Any], dict[str, Any], type]:
    if not (limit := env.env.task.action.clip):
        raise ValueError("SAC needs bounded actions: give the task's Action a clip")
    algorithm = {
        "class_name": SAC,
        "num_updates": recipe.updates,
        "batch_size": recipe.batch_size,
        "tau": recipe.tau,
        "replay_buffer_capacity": recipe.replay_steps,
        "num_warmup_transitions": env.num_envs * recipe.rollout_steps,
        **{f"{part}_learning_rate": recipe.learning_rate for part in ("actor", "critic", "alpha")},
    }
    return algorithm, {"class_name": SquashedGaussianDistribution, "action_range": (-limit, limit)}, QMLPModel


def policy_of(algorithm: Algorithm) -> Policy:
    """The actor without its exploration noise."""
    actor = algorithm.get_policy()
    normaliser, actions = actor.obs_normalizer, actor.distribution.output_dim
    squash = getattr(actor.distribution, "range_scale", torch.zeros(()))
    tensors = {"mean": normaliser.mean, "std": normaliser.std + normaliser.eps, "squash": squash}
    layers = [layer for layer in actor.mlp if isinstance(layer, torch.nn.Linear)]
    for i, layer in enumerate(layers):
        # SAC's last layer gives the means, and then the deviations.
        rows = slice(actions if layer is layers[-1] else None)
        tensors |= {f"layers.{i}.weight": layer.weight[rows], f"layers.{i}.bias": layer.bias[rows]}
    return Policy(tensors)
