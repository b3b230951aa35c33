import numpy as np
import tyro

from abreast.arena import Reading, Request
from abreast.bench.accuracy import step_errors
from abreast.bench.workload import SUBSTEPS, converged
from abreast.cli.output import say
from abreast.engines import engine_names, load_engine
from abreast.scene import from_urdf, load_model


def check(scene: str, /, fixed_base: bool = False) -> None:
    """Show which engines cover a scene, why not, and their error against MuJoCo.

    Args:
        scene: An MJCF or URDF file, menagerie:NAME, or go2 for the built-in robot.
        fixed_base: For a URDF, fix the base in place of giving it a free joint.
    """
    model = load_model(from_urdf(scene, fixed_base=True) if fixed_base else scene)
    say(f"{scene}: {model.body_mass.sum():.4g} kg, {model.nv} degrees of freedom, {model.nu} controls\n")
    every_sensor = Request(readings=tuple(map(Reading, range(model.nsensor))))
    reference = converged(model)
    for backend in engine_names():
        engine = load_engine(backend)
        if reasons := engine.unsupported(model, Request()):
            say(f"{backend}: does not cover it")
        elif len(errors := step_errors(reference, backend)):
            say(
                "{}: covers it, with error {:.0e} (median), {:.0e} (p99)".format(
                    backend, *np.percentile(errors, [50, 99])
                )
            )
        else:
            say(f"{backend}: covers it, but MuJoCo itself diverges at every step")
        for reason in reasons or [
            f"cannot read: {reason}" for reason in engine.unsupported(model, every_sensor)
        ]:
            say(f"  - {reason}")
    say(f"\nThe error is max |qvel difference| / (1 + max |qvel|), {SUBSTEPS} steps on from MuJoCo's states.")
    if reference.opt.iterations != model.opt.iterations:
        say(f"MuJoCo ran to convergence here, and not just to the scene's iterations={model.opt.iterations}.")


def main(arguments: list[str]) -> None:
    tyro.cli(check, prog="abreast check", args=arguments)
