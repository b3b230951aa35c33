"""`abreast excite`."""

import csv
import io
import math
from pathlib import Path

import numpy as np

from abreast import shell, storage
from abreast.cli.fit import FixedBase, Kd, Kp
from abreast.cli.flags import named_numbers, parse
from abreast.cli.output import say
from abreast.fit.excitation import safe_sweep
from abreast.fit.replay import LONGEST_TIMESTEP
from abreast.fit.rig import held_still, scalar_joints, servo_of, set_servos
from abreast.scene.editing.notes import listed


def excite(
    scene: str,
    /,
    out: Path = Path("sweep.csv"),
    fixed_base: FixedBase = False,
    kp: Kp = (),
    kd: Kd = (),
    seconds: float = 25,
    hz: float = 200,
    top_hz: float = 6,
    amplitude: float = 0.3,
    pose: tuple[str, ...] = (),
) -> None:
    """Write the targets to play on a real robot, so that `abreast fit` can learn from its log.

    Args:
        scene: The robot's MJCF or URDF, or go2, g1 or panda.
        out: The CSV file to write.
        seconds: How long the sweep lasts.
        hz: Rows a second.
        top_hz: The frequency of the fastest swings.
        amplitude: The largest swing, in radians. A joint's shrinks until the sweep is safe in simulation.
        pose: The middle of some joints' swings, such as elbow=0.4. By default it is the first keyframe.
    """
    storage.check_suffix(out, ".csv")
    if not (6 <= seconds <= 600 and 0.5 <= top_hz <= hz / 5 <= 400 and 0 < amplitude < math.inf):
        raise ValueError(
            "--seconds is from 6 to 600, --hz at most 2000, --top-hz from 0.5 to a fifth of that, "
            "and --amplitude above zero"
        )
    rig = held_still(scene, fixed_base)
    model = rig.compile()
    scalars = scalar_joints(model)
    if not (joints := [name for name in scalars if servo_of(model, name) is not None] or scalars):
        raise ValueError("the scene has no hinge or slide with a name")
    set_servos(rig, joints, kp, kd)
    rig.option.timestep = min(rig.option.timestep, LONGEST_TIMESTEP)
    times = np.arange(round(seconds * hz) + 1) / hz
    sweep = safe_sweep(rig.compile(), joints, times, top_hz, amplitude, _pose(pose, joints))

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(["time", *(f"{x}.target" for x in joints)])
    np.savetxt(text, np.column_stack([sweep.times, sweep.targets]), "%.5f", ",")
    storage.write_atomically(out.expanduser(), text.getvalue().encode())
    swings = " to ".join(dict.fromkeys(f"{x:.2g}" for x in np.sort(sweep.amplitudes)[[0, -1]]))
    say(f"Wrote {out}: {seconds:g} s for {len(joints)} joints, with swings of {swings} rad.")
    peaks = f"{sweep.peak_torque:.3g} N m and {sweep.peak_speed:.3g} rad/s"
    say(f"In simulation nothing collides, and it takes up to {peaks}.")
    say("Bring the robot to the first row slowly, keep clear of it, and have its stop at hand.")
    say("Log the time, and JOINT.target and JOINT.position for each joint. Then:")
    flags = ["--fixed-base"] if fixed_base else []
    for flag, gains in (("--kp", kp), ("--kd", kd)):
        if gains:
            flags += [flag, *(f"{gain:g}" for gain in gains)]
    say(shell.join(["abreast", "fit", scene, "log.csv", *flags]))


def _pose(words: tuple[str, ...], joints: list[str]) -> dict[str, float]:
    pose = {}
    for word in words:
        name, numbers = named_numbers(word)
        if name not in joints or len(numbers) != 1:
            raise ValueError(f"--pose takes JOINT=NUMBER for any of {listed(joints)}, not {word}")
        pose[name] = numbers[0]
    return pose


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(excite, "excite", arguments)
