"""`abreast fit`."""

import logging
import math
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import mujoco
import numpy as np
from tyro.conf import arg

from abreast import shell, storage
from abreast.cli.flags import Threads, parse
from abreast.cli.output import say, show_table
from abreast.cpus import usable_cpus
from abreast.fit import solve
from abreast.fit.log import Log, read_log
from abreast.fit.replay import timestep_for
from abreast.fit.result import is_fitted, write_fitted
from abreast.fit.rig import held_still, set_servos
from abreast.fit.solve import Estimate, Fit
from abreast.fit.unknowns import UNITS, unknowns_of
from abreast.scene.editing.notes import listed

logger = logging.getLogger(__name__)

FixedBase = Annotated[bool, arg(help="The robot hangs with its base held still, and the model's z up.")]
Kp = Annotated[
    tuple[float, ...], arg(help="The real servos' stiffness: one, or one for each joint in the file's order.")
]
Kd = Annotated[tuple[float, ...], arg(help="Their damping, likewise. By default both are the scene's.")]

_POOR_FIT = 0.25
"""An error, as a share of how much the joints move."""
_ODD_STRENGTH = 0.3
"""How far from one a motor's strength may be with no warning."""
_MOST_PANELS = 12


def fit(
    scene: str,
    log: Path,
    /,
    out: Path = Path("fitted.xml"),
    fixed_base: FixedBase = False,
    kp: Kp = (),
    kd: Kd = (),
    masses: bool = False,
    gains: bool = False,
    columns: tuple[str, ...] = (),
    time_unit: Literal["s", "ms", "us", "ns"] | None = None,
    degrees: bool = False,
    threads: Threads = None,
) -> None:
    """Find the armature, damping, friction, strength, offsets and delay that make a model follow a real log.

    Args:
        scene: The robot's MJCF or URDF, or go2, g1 or panda.
        log: A CSV file with the columns time, JOINT.position and JOINT.target.
        out: The MJCF to write. A plot goes beside it.
        masses: Find the links' masses too.
        gains: Find kp and kd each, in the place of a motor's strength.
        columns: The log's own names, as in time=stamp position=q_{joint} target=goal{index} knee.target=k.
        time_unit: That of the log's times. By default it is seconds, unless their column's name says.
        degrees: The log's angles are in degrees.
    """
    storage.check_suffix(out := out.expanduser(), ".xml")
    if out.resolve() == Path(scene).expanduser().resolve():
        raise ValueError(f"--out would write over the scene, {scene}")
    if not all("=" in word for word in columns):
        raise ValueError("--columns takes pairs such as time=stamp or position=q_{joint}")
    if threads is not None and threads < 1:
        raise ValueError(f"--threads must be at least 1, not {threads}")
    rig = held_still(scene, fixed_base)
    if is_fitted(rig):
        # Strengths and offsets would be relative to the first fit's, and training would lose those.
        raise ValueError(f"{scene} is the result of a fit: give the scene that it was made from")
    names = dict(word.split("=", 1) for word in columns)
    recorded = read_log(log.expanduser(), rig.compile(), names, time_unit, degrees)
    set_servos(rig, recorded.joints, kp, kd)
    for flag, values in (("--kp", kp), ("--kd", kd)):
        if len(values) > 1:
            pairs = (f"{joint} {value:g}" for joint, value in zip(recorded.joints, values, strict=True))
            say(f"{flag} goes by the order of the log's positions: {', '.join(pairs)}.")
    rig.option.timestep = timestep_for(recorded)
    rig.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model = rig.compile()
    own = (joint.name or f"number {joint.id}" for joint in map(model.joint, range(model.njnt)))
    if absent := [name for name in own if name not in recorded.joints]:
        logger.warning("The log lacks %s. They start as in the scene, and are not fitted.", listed(absent))

    unknowns = unknowns_of(model, recorded.joints, masses, gains)
    found = solve.fit(model, recorded, unknowns, threads or usable_cpus())
    write_fitted(rig, unknowns, found.estimates, out)
    _show(found, recorded)
    if slides := [x for x in recorded.joints if model.joint(x).type[0] == mujoco.mjtJoint.mjJNT_SLIDE.value]:
        say(f"What slides has kg, N s/m, N and m for its units: {listed(slides)}.")
    if find_spec("matplotlib"):
        _plot(found, recorded, out.with_suffix(".png"))
        say(f"Wrote {out} and {out.with_suffix('.png')}.")
    else:
        say(f'Wrote {out}. For a plot as well: pip install "abreast[bench]"')
    say(f"To train on it: abreast train TASK --fitted {shell.quote(str(out))}")


def _show(found: Fit, log: Log) -> None:
    by_place = {(own.of, own.quantity): own for own in found.estimates}
    quantities = list(dict.fromkeys(own.quantity for own in found.estimates if own.of))
    say("\nValues and their 95% intervals. Those with a ? rest more on a guess than on the log.")
    rows = [[joint, *(_cell(by_place.get((joint, x))) for x in quantities)] for joint in log.joints]
    headings = [f"{x} {UNITS[x].replace(' ', chr(0xA0))}" for x in quantities]
    show_table(["", *headings], rows, fits_terminal=False)
    delay = by_place["", "delay"]
    delay = delay._replace(value=1e3 * delay.value, uncertainty=1e3 * delay.uncertainty)
    say(f"\nThe delay is {_cell(delay)} ms.")
    for quantity in quantities:
        if unsure := [x.of for x in found.estimates if x.quantity == quantity and not x.is_determined]:
            which = "any joint" if len(unsure) == len(log.joints) else listed(unsure)
            say(f"The log cannot determine the {quantity} of {which}.")
    for is_held_out, what in ((False, "that were fitted"), (True, "that were held out")):
        before, after = (found.rms(errors, is_held_out) for errors in (found.before, found.after))
        count = (found.is_held_out == is_held_out).sum()
        say(f"In the {count} s {what}, the error was {before:.4f} rad, and is {after:.4f} (RMS).")
    if odd := [
        x.of for x in found.estimates if x.quantity == "strength" and abs(x.value - 1) > _ODD_STRENGTH
    ]:
        logger.warning(
            "The strength of %s is far from one. A log gives it only against the link's weight, so the "
            "scene's mass, or --kp, may be what is wrong. Or did the robot not hang with the model's z up?",
            listed(odd),
        )
    if found.rms(found.after, True) > _POOR_FIT * np.sqrt(log.positions.var(0).mean()):
        logger.warning(
            "That is a poor fit. Is the log of this robot, with these gains, and did the robot touch nothing?"
        )


def _cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    digits = int(np.clip(1 - np.floor(np.log10(estimate.uncertainty)), 0, 6))
    return (
        f"{estimate.value:.{digits}f} ±{estimate.uncertainty:.{digits}f}{'?' * (not estimate.is_determined)}"
    )


def _plot(found: Fit, log: Log, path: Path) -> None:
    """For each joint, the held-out second in which the model was worst. Below, the error all along."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    sizes = (found.before**2).mean(1)
    window = int((sizes.sum(1) * found.is_held_out).argmax())
    joints = np.sort(np.argsort(-sizes[window])[:_MOST_PANELS])
    rows, times = found.rows[window], log.period * found.rows
    lines = math.ceil(len(joints) / 3)
    with rc_context({"text.parse_math": False, "font.size": 8}):
        figure = Figure((10, 1.8 * lines + 2.2))
        grid = figure.add_gridspec(lines + 1, 3, left=0.07, right=0.98, top=0.93, bottom=0.06, hspace=0.45)
        for place, joint in enumerate(joints):
            axes = figure.add_subplot(
                grid[divmod(place, 3)], title=log.joints[joint], ylabel="rad" * (place % 3 == 0)
            )
            real = log.positions[rows, joint]
            axes.plot(times[window], real, "k", lw=2.5, label="real, held out")
            axes.plot(times[window], real + found.before[window, :, joint], "C1", lw=1, label="before")
            axes.plot(times[window], real + found.after[window, :, joint], "C0", lw=1, label="after")
        figure.legend(*axes.get_legend_handles_labels(), loc="upper center", ncols=3, frameon=False)
        axes = figure.add_subplot(
            grid[-1, :], title="Error in each second; grey ones were held out", ylabel="rad"
        )
        for errors, style in ((found.before, "C1.-"), (found.after, "C0.-")):
            axes.plot(times.mean(1), np.sqrt((errors**2).mean((1, 2))), style)
        axes.broken_barh(
            [(x[0], np.ptp(x)) for x in times[found.is_held_out]], (0, axes.get_ylim()[1]), color="0.9"
        )
        axes.set(xlabel="s", ylim=0)
        with storage.new_file(path) as partial:
            figure.savefig(partial, dpi=100)


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(fit, "fit", arguments)
