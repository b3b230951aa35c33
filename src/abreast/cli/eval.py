from pathlib import Path

import tyro

from abreast.cli.output import say, show_table
from abreast.env import Env
from abreast.policy import Policy, Run
from abreast.policy.evaluate import evaluate


def eval_(
    run: Path, /, backend: str = "auto", num_envs: int = 128, seed: int = 1000, threads: int | None = None
) -> None:
    """Measure a trained policy over one episode in each environment.

    Args:
        run: A folder that `abreast train` made.
        backend: The physics engine: auto, lanes or mujoco.
        num_envs: How many episodes.
        seed: For the starting states, the commands and the randomisation.
        threads: By default, every CPU that this process may use.
    """
    opened = Run.open(run)
    policy = opened.policy()
    with opened.make_env(num_envs, backend=backend, seed=seed, threads=threads) as env:
        report(env, policy)


def report(env: Env, policy: Policy) -> None:
    results = evaluate(env, policy)
    say(
        f"\nMeans over {env.num_envs} episodes of up to {env.task.episode_seconds:g} s, on {env.sim.backend}:"
    )
    shares = ("success", "diverged")
    show_table(list(results), [[f"{x:.1%}" if name in shares else f"{x:.4g}" for name, x in results.items()]])


def main(arguments: list[str]) -> None:
    tyro.cli(eval_, prog="abreast eval", args=arguments)
