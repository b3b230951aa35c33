"""Takes every figure of docs/performance.md, and prints its tables. On two cores that is half an hour.

    python tests/figures.py FOLDER [--only PART...] [--scenes ...] [--published ...] [--robots ...]
                            [--motions ...] [--fit "SCENE LOG FLAG..."]

The files are other people's, so you give them. FOLDER keeps the runs, and what each command printed.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import mujoco
import numpy as np
from mujoco import rollout as theirs

import abreast
from abreast import rollout as ours
from abreast.bench.accuracy import step_errors
from abreast.bench.workload import SUBSTEPS, converged, random_controls, starting_poses
from abreast.scene import load_model

ROOT = Path(__file__).parents[1]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def named(path):
    return "/".join(Path(path).parts[-2:])


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def command(folder, name, *words):
    """Gives its seconds from start to exit, and what it printed."""
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], cwd=folder, capture_output=True, text=True)
    (folder / f"{name}.txt").write_text(done.stderr + done.stdout)
    assert not done.returncode, done.stderr
    return time.perf_counter() - began, done.stdout


def stepping(sims, steps):
    """Each one's steps a second, in turns, from the same states under the same random controls."""
    model, count, rng = sims[0].model, sims[0].num_envs, np.random.default_rng(0)
    qpos, spent = starting_poses(model, count, rng), np.zeros(len(sims))
    for sim in sims:
        sim.reset(None, qpos)
    for _ in range(steps):
        ctrl = random_controls(model, count, rng)
        spent += [seconds(sim.step, ctrl, SUBSTEPS) for sim in sims]
    return count * steps * SUBSTEPS / spent


def physics(given):
    row("Scene", "Compiling", "Steps/s", "Against MuJoCo", "Median error", "95th percentile", "In double")
    for scene in [*given.scenes, *given.published]:
        model, is_simple = converged(load_model(scene)), scene in given.scenes
        count = 1024 if is_simple else 128
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, ABREAST_CACHE=cache):
            began = time.perf_counter()
            sims = [abreast.Sim(model, count, "lanes")]
            compiling = time.perf_counter() - began
            sims += [abreast.Sim(model, count, "mujoco")]
            sims += [abreast.Sim(model, count, "lanes", precision="double")] if is_simple else []
            lanes, baseline, *double = stepping(sims, 30)
            errors = np.percentile(step_errors(model, "lanes", steps=15), [50, 95])
        speeds = f"{float(f'{lanes:.2g}'):,.0f}", f"{lanes / baseline:.1f}x"
        row(
            named(scene),
            f"{compiling:.0f} s",
            *speeds,
            *(f"{x:.0e}" for x in errors),
            *(f"{x / lanes:.0%}" for x in double),
        )
        for sim in sims:
            sim.close()
    command(given.folder, "sweep", "-m", "abreast", "bench", "sweep", "go2", "--plot", "sweep.png")


def rollouts(given):
    row("Scene", "Rollouts", "Time", "Against MuJoCo", "Median error")
    for scene in given.scenes:
        model, rng = converged(load_model(scene)), np.random.default_rng(0)
        datas = [mujoco.MjData(model) for _ in range(2)]
        for count in (256, 32):
            states = np.hstack(
                [
                    np.zeros((count, 1)),
                    starting_poses(model, count, rng),
                    np.zeros((count, model.nv + model.na)),
                ]
            )
            call = model, datas, states, np.stack([random_controls(model, count, rng) for _ in range(40)], 1)
            with ours.Rollout(nthread=2) as first, theirs.Rollout(nthread=2) as second:
                got, wanted = (np.dstack(pool.rollout(*call)) for pool in (first, second))
                own, baseline = np.median(
                    [[seconds(x.rollout, *call) for x in (first, second)] for _ in range(7)], 0
                )
            error = np.median((np.abs(got - wanted) / (1 + np.abs(wanted))).max((1, 2)))
            row(named(scene), count, f"{1e3 * own:.1f} ms", f"{baseline / own:.1f}x", f"{error:.0e}")
    print(command(given.folder, "plan", ROOT / "examples" / "plan.py")[1])
    for _ in range(2 * bool(given.fit)):  # The second finds its kernel in the cache.
        took, said = command(given.folder, "fit", "-m", "abreast", "fit", *shlex.split(given.fit))
        print(f"fit: {took:.1f} s.", *(line for line in said.splitlines() if "held out" in line))


def rays(given):
    print(command(given.folder, "rays", ROOT / "tests" / "rays.py")[1])
    for scene in given.published[:1]:
        print(
            command(
                given.folder, "meshes", ROOT / "tests" / "rays.py", scene, load_model(scene).body(1).name
            )[1]
        )


def environments(given):
    for words in ("runtime go2-walk --num-envs 4096 --synchronise", "runtime go2-rough", "startup go2-walk"):
        print(words, command(given.folder, words.split()[0], "-m", "abreast", "bench", *words.split())[1])
    print(command(given.folder, "parts", ROOT / "tests" / "training_time.py", "go2-walk")[1])


def learning(given):
    jobs = {
        "go2-walk": ["go2-walk"],
        "hopper": [ROOT / "examples" / "hopper.py"],
        "arm-lift": ["arm-lift"],
        **{Path(robot).stem: ["walk", "--robot", robot] for robot in given.robots},
        "go2-rough": ["go2-rough"],
        "go2-rough-depth": ["go2-rough-depth", "--teacher", "go2-rough"],
        "g1-walk": ["g1-walk"],
        **{Path(motion).stem: ["g1-track", "--motion", motion] for motion in given.motions},
    }
    row("Run", "Time", "Success", "Other means")
    for name, words in jobs.items():
        train = "-m", "abreast", "train", *words
        command(given.folder, "warming", *train, "--iterations", 1, "--out", f"warming-{name}")
        took, _ = command(given.folder, name, *train, "--out", name)
        test = ["--task", "go2-stairs"] * (name == "go2-rough-depth")
        flags = "--backend", "lanes" if name == "go2-rough" else "mujoco", "--num-envs", 128, "--json"
        report = json.loads(
            command(given.folder, f"{name}-eval", "-m", "abreast", "eval", name, *test, *flags)[1]
        )
        [means] = ({x: own["mean"] for x, own in each.items()} for each in report["results"].values())
        others = ", ".join(f"{x} {value:.3g}" for x, value in means.items() if x.endswith("error"))
        row(name, f"{took:.0f} s", f"{means['success']:.0%}", others)


def episodes(given):
    examples = [json.loads(x) for x in (ROOT / "examples/episodes/navigation.jsonl").read_text().splitlines()]
    for copies, workers in ((5, 0), (5, 0), (50, 0), (50, 2)):
        lines = (json.dumps(own | {"id": f"{own['id']}-{i}"}) for i in range(copies) for own in examples)
        (given.folder / "episodes.jsonl").write_text("\n".join(lines))
        (given.folder / "results.jsonl").unlink(missing_ok=True)
        took, said = command(
            given.folder, "episodes", "-m", "abreast", "episodes", "episodes.jsonl", "--workers", workers
        )
        row(f"{workers} workers", f"{took:.1f} s", said.splitlines()[0])


def main():
    parts = {part.__name__: part for part in (physics, rollouts, rays, environments, learning, episodes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for files in ("scenes", "published", "robots", "motions"):
        parser.add_argument(f"--{files}", nargs="+", default=[], type=lambda text: str(Path(text).resolve()))
    parser.add_argument("--fit", help="the arguments of abreast fit, in quotes, with whole paths")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    mujoco.set_mju_user_warning(lambda _: None)
    for name in given.only:
        print(f"\n## {name}\n", flush=True)
        parts[name](given)


if __name__ == "__main__":
    main()
