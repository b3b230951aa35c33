from collections.abc import Mapping
from json import dumps
from pathlib import Path

from abreast.cli.flags import Device, NumEnvs, Seed, Threads, parse
from abreast.cli.output import say, show_table
from abreast.policy import Run
from abreast.policy.evaluate import SHARES, Estimate, evaluate
from abreast.tasks import load_task

VERSION = 1


def eval_(
    run: Path,
    /,
    backend: tuple[str, ...] = ("auto",),
    num_envs: NumEnvs = 128,
    episodes: int = 1,
    task: str | None = None,
    seed: Seed = 1000,
    threads: Threads = None,
    device: Device = "cpu",
    json: bool = False,
) -> None:
    """Measure a trained policy, over the same number of episodes in each environment.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        backend: One physics engine, or several to set side by side.
        episodes: How many episodes in each environment.
        task: Another task that the policy fits.
        json: Print JSON in place of a table.
    """
    opened, results = Run.open(run), {}
    policy, built = opened.policy(), load_task(task) if task else opened.task()
    for name in backend or ["auto"]:
        with opened.make_env(num_envs, built, backend=name, device=device, seed=seed, threads=threads) as env:
            results[env.sim.backend] = evaluate(env, policy.to(env.device), episodes)
    if json:
        facts = {"run": str(run), "num_envs": num_envs, "episodes": episodes, "seed": seed, "dt": env.dt}
        by_engine = {
            engine: {name: x._asdict() for name, x in own.items()} for engine, own in results.items()
        }
        say(dumps({"format": "abreast-eval", "version": VERSION, **facts, "results": by_engine}, indent=2))
    else:
        show_results(results, num_envs * episodes, env.max_episode_steps)


def show_results(results: Mapping[str, Mapping[str, Estimate]], episodes: int, steps: int) -> None:
    say(f"\nMeans and 95% intervals over {episodes:,} episodes of up to {steps:,} steps:")
    names = next(iter(results.values()))
    show_table(
        ["", *results], [[name, *(_cell(name, own[name]) for own in results.values())] for name in names]
    )


def _cell(name: str, estimate: Estimate) -> str:
    mean, low, high = (x is not None and format(x, ".1%" if name in SHARES else ".4g") for x in estimate)
    return f"{mean} ({low} to {high})" if low else f"{mean}"


def main(arguments: list[str]) -> None:
    parse(eval_, "eval", arguments)
