"""RSL-RL as a `Learner`: from a recipe to one of its algorithms, and from its actor to a `Policy`."""

import contextlib
import io
from collections import defaultdict
from typing import Any, TypeAlias

import torch
from rsl_rl.algorithms import SAC, Distillation
from rsl_rl.models import MLPModel, QMLPModel, RNNModel
from rsl_rl.modules import GaussianDistribution, SquashedGaussianDistribution
from torch.utils._pytree import tree_leaves

from abreast.adapters.rsl_rl import PPO, RslRlEnv, with_mirrored
from abreast.env import Env, Recipe
from abreast.learn.levels import NoteLevels
from abreast.learn.modules import OwnNetwork, Teacher
from abreast.learn.quick import Muon, QuickGaussian, QuickPPO
from abreast.policy import Policy
from abreast.policy.network import activation_entry

Algorithm: TypeAlias = PPO | SAC | Distillation

_ACTIVATION_NAMES = {"leaky_relu": "lrelu", "silu": "swish"}
"""Where RSL-RL's differ from ours."""


class RslRlLearner:
    """It draws from torch's global generators. `group` and `teacher` are `Trainer`'s."""

    def __init__(
        self, env: Env, recipe: Recipe, group: dict[str, int] | None, teacher: Policy | None = None
    ) -> None:
        self._env = RslRlEnv(env)
        self._recipe = recipe
        self.algorithm = build_algorithm(self._env, recipe, group, teacher)
        self.algorithm.train_mode()

    @torch.no_grad()
    def collect(self, note_levels: NoteLevels) -> dict[str, float]:
        """Fills the algorithm's storage, and gives the curves."""
        env = self._env
        algorithm = self.algorithm
        obs = env.get_observations()
        logged = defaultdict(list)
        for _ in range(self._recipe.rollout_steps):
            obs, rewards, dones, extras = env.step(algorithm.act(obs))
            algorithm.process_env_step(obs, rewards * self._recipe.reward_scale, dones, extras)
            for name, values in {"step/reward": rewards, **extras.get("log", {})}.items():
                logged[name].append(values)
            if "log" in extras:
                note_levels(env.env.levels)
        algorithm.compute_returns(obs)
        return {name: torch.cat(values).mean().item() for name, values in logged.items()}

    def update(self, kl: float | None) -> tuple[dict[str, float], dict[str, float]]:
        """Gives the algorithm's losses and statistics."""
        if kl is not None and isinstance(self.algorithm, Distillation):
            self.algorithm.learning_rate = self._recipe.learning_rate * kl / self._recipe.kl
            self.algorithm.optimizer.param_groups[0]["lr"] = self.algorithm.learning_rate
        elif kl is not None:
            self.algorithm.desired_kl = kl
        losses, statistics = self.algorithm.update()
        return losses, {name.rpartition("/")[2]: value for name, value in statistics.items()}

    @torch.no_grad()
    def diverged_part(self) -> str | None:
        """Weights can be finite and yet so large that the actions are not."""
        if not all(x.isfinite().all() for x in tree_leaves(self.save()) if isinstance(x, torch.Tensor)):
            return "weights"
        actor = self.algorithm.get_policy()
        memory = actor.get_hidden_state()
        actions = actor(self._env.get_observations())
        actor.reset(hidden_state=memory)
        return None if actions.isfinite().all() else "actions"

    def save(self) -> dict[str, Any]:
        """The algorithm's own state."""
        return self.algorithm.save()

    def load(self, state: dict[str, Any], /) -> None:
        """Takes a state of the algorithm's, or for PPO one of the compiled learner's."""
        self.algorithm.load(state, None, strict=True)

    def memories(self) -> dict[str, torch.Tensor]:
        """What its recurrent networks remember of the running episodes."""
        states = {name: model.get_hidden_state() for name, model in self._acting_models().items()}
        return {name: values.detach().clone() for name, values in states.items() if values is not None}

    def remember(self, memories: dict[str, torch.Tensor]) -> None:
        """Takes what `memories` gave. A network that is not among them forgets all."""
        copies = {name: values.to(self._env.device, copy=True) for name, values in memories.items()}
        for name, model in self._acting_models().items():
            model.reset(hidden_state=copies.get(name))
        if isinstance(self.algorithm, Distillation):
            self.algorithm.last_student_hidden_state = copies.get("policy")

    def _acting_models(self) -> dict[str, Any]:
        teacher = {"teacher": self.algorithm.teacher} if isinstance(self.algorithm, Distillation) else {}
        return {"policy": self.algorithm.get_policy(), **teacher}

    def policy(self) -> Policy:
        """The actor as it is now, without exploration."""
        return policy_of(self.algorithm, self._recipe.activation)


def build_algorithm(
    env: RslRlEnv, recipe: Recipe, group: dict[str, int] | None, teacher: Policy | None = None
) -> Algorithm:
    """One of RSL-RL's, for a task that `check_trainable` takes. `group` and `teacher` are `Trainer`'s."""
    obs = env.get_observations()
    algorithm = _algorithm_config(recipe, env.num_envs)
    if recipe.symmetry != "off":
        algorithm["symmetry_cfg"] = {
            "data_augmentation_func": with_mirrored,
            "use_data_augmentation": recipe.symmetry == "augment",
            "use_mirror_loss": recipe.symmetry == "loss",
            "mirror_loss_coeff": recipe.mirror_loss,
        }
    activation = _ACTIVATION_NAMES.get(recipe.activation, recipe.activation)
    network = {"activation": activation, "obs_normalization": True}
    actor = {**network, "class_name": MLPModel, "hidden_dims": recipe.actor_layers}
    actor["distribution_cfg"] = _distribution_config(env, recipe)
    if recipe.memory:
        actor |= {"class_name": RNNModel, "rnn_type": "gru", "rnn_hidden_dim": recipe.memory}
    if make := env.env.task.network:
        actor["network_cfg"] = {"class_name": OwnNetwork, "make": make}
    config: dict[str, Any] = {
        "algorithm": {**algorithm, "gamma": recipe.gamma},
        "num_steps_per_env": recipe.rollout_steps,
        "multi_gpu": group,
    }
    if recipe.algo == "distill":
        config["student"] = actor
        config["teacher"] = {"class_name": Teacher, "policy": teacher}
        config["obs_groups"] = {"student": ["actor"], "teacher": ["teacher"]}
    else:
        critic_type = QMLPModel if recipe.algo == "sac" else MLPModel
        config["actor"] = actor
        config["critic"] = {**network, "class_name": critic_type, "hidden_dims": recipe.critic_layers}
        config["obs_groups"] = {"actor": ["actor"], "critic": ["critic" if "critic" in obs else "actor"]}
    # RSL-RL prints its networks.
    with contextlib.redirect_stdout(io.StringIO()):
        built = algorithm["class_name"].construct_algorithm(obs, env, config, str(env.device))
    if recipe.algo == "distill" and recipe.optimiser == "muon":
        built.optimizer = Muon(built.student.parameters(), recipe.learning_rate, fused=True)
    return built


def _algorithm_config(recipe: Recipe, num_envs: int) -> dict[str, Any]:
    if recipe.algo == "ppo":
        return {
            "class_name": QuickPPO,
            "num_learning_epochs": recipe.epochs,
            "num_mini_batches": recipe.minibatches,
            "lam": recipe.gae_lambda,
            "entropy_coef": recipe.entropy,
            "learning_rate": recipe.learning_rate,
            "desired_kl": recipe.kl,
            "use_clipped_value_loss": False,
            "uses_muon": recipe.optimiser == "muon",
        }
    if recipe.algo == "distill":
        return {
            "class_name": Distillation,
            "num_learning_epochs": recipe.epochs,
            "gradient_length": recipe.rollout_steps // recipe.minibatches,
            "learning_rate": recipe.learning_rate,
            "max_grad_norm": 1.0,
            "loss_type": "huber",
        }
    return {
        "class_name": SAC,
        "num_updates": recipe.updates,
        "batch_size": recipe.batch_size,
        "tau": recipe.tau,
        "replay_buffer_capacity": recipe.replay_steps,
        "num_warmup_transitions": num_envs * recipe.rollout_steps,
        **{f"{part}_learning_rate": recipe.learning_rate for part in ("actor", "critic", "alpha")},
    }


def _distribution_config(env: RslRlEnv, recipe: Recipe) -> dict[str, Any]:
    if recipe.algo == "sac":
        limit = env.env.task.action.clip
        assert limit
        return {"class_name": SquashedGaussianDistribution, "action_range": (-limit, limit)}
    # The quick one takes rows, and a recurrent policy learns from sequences of them.
    gaussian = GaussianDistribution if recipe.memory else QuickGaussian
    return {"class_name": gaussian, "init_std": recipe.action_std, "std_type": "log"}


def policy_of(algorithm: Algorithm, activation: str = "relu") -> Policy:
    """The actor without its exploration noise."""
    actor = algorithm.get_policy()
    normaliser = actor.obs_normalizer
    actions = actor.distribution.output_dim
    squash = getattr(actor.distribution, "range_scale", torch.zeros(()))
    tensors = {"mean": normaliser.mean, "std": normaliser.std + normaliser.eps, "squash": squash}
    if actor.is_recurrent:
        tensors |= {f"gru.{name.removesuffix('_l0')}": x for name, x in actor.rnn.rnn.state_dict().items()}
    if isinstance(actor.mlp, OwnNetwork):
        tensors |= {f"network.{name}": values for name, values in actor.mlp.module.state_dict().items()}
        return Policy(tensors | {"network_actions": torch.tensor(actions)}, actor.mlp.make)
    layers = [layer for layer in actor.mlp if isinstance(layer, torch.nn.Linear)]
    for i, layer in enumerate(layers):
        # SAC's last layer gives the means, and then the deviations.
        rows = slice(actions if layer is layers[-1] else None)
        tensors |= {f"layers.{i}.weight": layer.weight[rows], f"layers.{i}.bias": layer.bias[rows]}
    return Policy(tensors | activation_entry(activation))
