"""`abreast check`."""

import mujoco
import numpy as np

from abreast.arena import Request
from abreast.bench.accuracy import step_errors
from abreast.bench.costs import costs
from abreast.bench.workload import SUBSTEPS, converged
from abreast.cli.flags import parse
from abreast.cli.output import say
from abreast.engines.estimate import Job, why_mujoco_is_quicker
from abreast.engines.registry import engine_names, load_engine
from abreast.scene import from_urdf, load_model
from abreast.sim.sim import reading_of

_ROWS = 32
_STEPS = 40


def check(scene: str, /, backend: tuple[str, ...] = ("lanes", "mujoco"), fixed_base: bool = False) -> None:
    """Show which engines cover a scene, why not, their error against MuJoCo, and lanes' speed.

    Args:
        scene: An MJCF or URDF file, menagerie:NAME, or a built-in robot: go2, g1 or panda.
        backend: The engines whose error to measure.
        fixed_base: For a URDF, fix the base in place of giving it a free joint.
    """
    model = load_model(from_urdf(scene, fixed_base=True) if fixed_base else scene)
    say(f"{scene}: {model.body_mass.sum():.4g} kg, {model.nv} degrees of freedom, {model.nu} controls\n")
    reference = converged(model)
    for name in dict.fromkeys([*backend, *engine_names()]):
        try:
            _check_engine(name, reference, measure=name in backend)
        except ModuleNotFoundError:
            if name in backend:
                raise
            say(f"{name}: is not installed")
    say(f"\nThe error is max |qvel difference| / (1 + max |qvel|), {SUBSTEPS} steps on from MuJoCo's states.")
    if reference.opt.iterations != model.opt.iterations:
        say(f"MuJoCo ran to convergence here, and not just to the scene's iterations={model.opt.iterations}.")


def _check_engine(name: str, model: mujoco.MjModel, measure: bool) -> None:
    engine = load_engine(name)
    if reasons := engine.unsupported(model, Request()):
        say("\n  - ".join([f"{name}: does not cover it", *reasons]))
        return
    notes = []
    if not measure:
        verdict = f"; --backend {name} measures its error"
    elif len(errors := step_errors(model, name, _ROWS, _STEPS)):
        verdict = ", with error {:.0e} (median), {:.0e} (p99)".format(*np.percentile(errors, [50, 99]))
        if left_out := _ROWS * _STEPS - len(errors):
            notes.append(
                f"not compared: {left_out} of {_ROWS * _STEPS} steps, where MuJoCo warns or diverges"
            )
        if wild := int((errors >= 1).sum()):
            notes.append(f"diverges, or is off by 1 or more, in {wild} of {len(errors)} steps")
    else:
        verdict = ", but MuJoCo itself diverges at every step"
    every_sensor = Request(readings=tuple(reading_of(model, i) for i in range(model.nsensor)))
    notes += [f"cannot read: {reason}" for reason in engine.unsupported(model, every_sensor)]
    notes += [f"approximates: {what}" for what in engine.approximations if measure]
    if name == "lanes" and measure and model.nv:
        notes += _speed(model)
    say("\n  - ".join([f"{name}: covers it{verdict}", *notes]))


def _speed(model: mujoco.MjModel) -> list[str]:
    found = costs(model)
    shares = [f"{what} ({share:.0%})" for what, share in found.shares.items() if share >= 0.03]
    touching = [f"{pair} ({share:.0%} of the time)" for pair, share in found.touching.items()]
    lines = [
        f"is {found.against_mujoco:.1f} times as fast as MuJoCo, on one thread and under random controls",
        f"spends its time on {', '.join(shares)}",
    ]
    if touching:
        lines.append(f"the moving bodies that touch most: {', '.join(touching)}")
    if reason := why_mujoco_is_quicker(model, Request(), Job()):
        lines.append(f"auto takes MuJoCo, as {reason}")
    return lines


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(check, "check", arguments)
