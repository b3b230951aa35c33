"""A task's default training settings. Each is also a flag of `abreast train`."""

from dataclasses import dataclass, field, fields
from typing import Literal, get_args

_MAY_BE_ZERO = (
    "gamma",
    "gae_lambda",
    "entropy",
    "mirror_loss",
    "kl_decay_iterations",
    "short_episode_steps",
    "memory",
)


@dataclass(frozen=True)
class Recipe:
    """How a task is learned: the algorithm, the networks' sizes, and the hyperparameters."""

    algo: Literal["ppo", "sac", "distill"] = "ppo"
    """The learning algorithm. With distill, the policy learns to act as a teacher does."""
    num_envs: int = 512
    """Environments stepped together."""
    iterations: int = 100
    """Rounds of collecting steps and learning from them."""
    rollout_steps: int = 24
    """Steps that each environment takes in an iteration."""
    actor_layers: tuple[int, ...] = (64, 64)
    """Sizes of the policy's hidden layers."""
    critic_layers: tuple[int, ...] = (64, 64)
    """Sizes of the critic's hidden layers."""
    memory: int = field(default=0, kw_only=True)
    """Makes the policy recurrent, with a GRU of so many units before its layers."""
    activation: Literal["relu", "leaky_relu", "elu", "selu", "tanh", "silu", "gelu"] = field(
        default="relu", kw_only=True
    )
    """The function between the layers of both networks."""
    learning_rate: float = 1e-3
    """PPO starts here, and adapts the rate to keep each update near `kl`."""
    gamma: float = 0.98
    """The discount for each step."""
    symmetry: Literal["off", "augment", "loss", "auto"] = "off"
    """Use the task's mirror to double each batch, or to penalise a policy that is not symmetric. For PPO,
    auto doubles it if the task's mirror is exact."""
    mirror_loss: float = 0.5
    """The weight of that penalty."""
    short_episode_steps: int = field(default=0, kw_only=True)
    """Cuts every other environment's episodes to so many steps, to practise starts. With 0 none is cut."""

    optimiser: Literal["adam", "muon"] = field(default="adam", kw_only=True)
    """PPO and distill: Muon's steps cost a little more than Adam's, and often need fewer samples."""
    epochs: int = 4
    """PPO and distill: passes over each iteration's steps."""
    minibatches: int = 4
    """PPO and distill: gradient steps in a pass."""
    gae_lambda: float = 0.95
    """PPO: how far the advantage looks ahead."""
    kl: float = 0.02
    """PPO: how far an update should move the policy."""
    kl_decay_iterations: int = field(default=0, kw_only=True)
    """Over so many iterations PPO's `kl`, or a student's learning rate, falls to a tenth, which settles the
    policy. With 0 it stays."""
    entropy: float = 0.003
    """PPO: the weight of the bonus for exploring."""
    action_std: float = 0.5
    """PPO and distill: the exploration noise at the start."""
    reward_scale: float = 0.1
    """PPO: shrinks the rewards, so that the critic has values near one to learn."""

    updates: int = 48
    """SAC: gradient steps in an iteration."""
    batch_size: int = 256
    """SAC: steps in each of them."""
    tau: float = 0.05
    """SAC: how far the target critics follow at each gradient step."""
    replay_steps: int = 1_000_000
    """SAC: how many steps it remembers."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if isinstance(setting.default, str):
                _check_choice(setting.name, value, get_args(setting.type))
            elif isinstance(setting.default, tuple):
                if not isinstance(value, tuple | list) or not value:
                    raise ValueError(f"{setting.name} needs at least one size, as in (64, 64), not {value!r}")
                for size in value:
                    _check_number(setting.name, size)
                object.__setattr__(self, setting.name, tuple(value))
            else:
                _check_number(setting.name, value)
        if max(self.gamma, self.gae_lambda, self.tau) > 1:
            raise ValueError("gamma, gae_lambda and tau cannot be above one")
        if self.minibatches > self.num_envs * self.rollout_steps:
            raise ValueError("minibatches cannot be more than num_envs times rollout_steps")
        if self.memory and self.algo == "sac":
            raise ValueError("SAC cannot train a policy with a memory: use PPO")
        if self.memory and self.algo == "ppo" and self.minibatches > self.num_envs:
            raise ValueError("with a memory, minibatches cannot be more than num_envs")
        if self.algo == "distill" and self.rollout_steps % self.minibatches:
            raise ValueError("to distill, rollout_steps must be a multiple of minibatches")

    def kl_at(self, iteration: int) -> float:
        """The `kl` to aim for after so many iterations."""
        if not self.kl_decay_iterations:
            return self.kl
        return self.kl * (1 - 0.9 * min(iteration / self.kl_decay_iterations, 1))


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _check_number(name: str, number: float) -> None:
    may_be_zero = name in _MAY_BE_ZERO
    if not (0 < number < float("inf") or (number == 0 and may_be_zero)):
        raise ValueError(f"{name} must be {'zero or ' * may_be_zero}above zero, not {number}")
