import argparse
import statistics

from abreast.arena import Request
from abreast.bench.physics import physics_rates
from abreast.bench.workload import SUBSTEPS, converged
from abreast.cli.flags import parse
from abreast.cli.output import say, show_table
from abreast.engines.registry import load_engine
from abreast.scene import load_model
from abreast.sim import checks, usable_cpus


def physics(
    scene: str,
    /,
    backend: tuple[str, ...] = ("lanes",),
    num_envs: int = 1024,
    threads: int | None = None,
    steps: int = 25,
    blocks: int = 5,
) -> None:
    """Time engines on a scene, under the same random controls and a converged solver.

    Args:
        scene: An MJCF or URDF file, menagerie:NAME, or go2 for the built-in robot.
        backend: The engines to set beside mujoco.
        num_envs: Environments stepped together.
        threads: By default, every CPU that this process may use.
        steps: Control steps in a block.
        blocks: How often the engines take turns. The median block counts.
    """
    model, backends = converged(load_model(scene)), []
    for name in dict.fromkeys([*backend, "mujoco"]):
        if reasons := load_engine(name).unsupported(model, Request()):
            say(f"{name} does not cover: {'; '.join(reasons)}")
        else:
            backends.append(name)
    steps, blocks = checks.count("steps", steps, 1, 10_000), checks.count("blocks", blocks, 1, 1000)
    rates = physics_rates(model, backends, num_envs, threads, steps, blocks)
    medians = {name: statistics.median(rates[name]) for name in backends}
    say(f"{scene}: {num_envs:,} environments, {threads or usable_cpus()} threads, {SUBSTEPS} substeps\n")
    rows = [
        (
            name,
            f"{rate:,.0f}",
            f"{min(rates[name]):,.0f} to {max(rates[name]):,.0f}",
            f"{rate / medians['mujoco']:.1f}x",
        )
        for name, rate in medians.items()
    ]
    show_table(["backend", "physics steps/s", "range over blocks", "against mujoco"], rows)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("abreast bench", description="Measure speed.")
    parser.add_argument("what", choices=["physics"])
    parse(physics, f"bench {parser.parse_args(arguments[:1]).what}", arguments[1:])
