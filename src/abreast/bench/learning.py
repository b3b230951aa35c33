"""How fast a task is learned."""

import dataclasses
import itertools
from typing import Any

from abreast.bench.report import Report, new_report, rate, sim_settings, spread
from abreast.env import Env, Recipe
from abreast.learn.learner import LearnerName


def train(
    env: Env,
    recipe: Recipe | None = None,
    seed: int = 0,
    score: float | None = None,
    curve: str = "step/reward",
    lower_is_better: bool = False,
    name: str = "",
    learner: LearnerName = "compiled",
) -> Report:
    """Trains, and keeps nothing but the figures. The rates leave out the first iteration, which compiles.

    `time_to_score_s` is the training time until `curve` first reaches `score`, and is empty if it never does.
    """
    from abreast.learn import Trainer

    recipe = dataclasses.replace(recipe or env.task.recipe, num_envs=env.num_envs)
    known = ["step/reward", "episode/return", "episode/length", *["episode/success"] * bool(env.task.success)]
    known += [f"{kind}/{term}" for kind in ("rewards", "metrics") for term in getattr(env.task, kind)]
    if curve not in known:
        raise ValueError(f"there is no curve {curve!r}; choose from {', '.join(known)}")
    trainer = Trainer(env, recipe, seed, learner=learner)
    points = [trainer.iterate() for _ in range(recipe.iterations)]

    collecting, learning = ([point[f"seconds/{part}"] for point in points] for part in ("collect", "learn"))
    whole = [sum(parts) for parts in zip(collecting, learning, strict=True)]
    steps = trainer.steps_an_iteration
    elapsed = list(itertools.accumulate(whole))
    sign = -1 if lower_is_better else 1
    reached = (
        seconds
        for seconds, point in zip(elapsed, points, strict=True)
        if score is not None and curve in point and sign * point[curve] >= sign * score
    )
    runtime = {
        "measurement_mode": "host_return",
        "iterations_completed": len(points),
        "steps_per_iteration": steps,
        "total_wall_time_s": elapsed[-1],
        "iteration_time_s": spread(whole[1:]),
        "collection_fps": rate(steps, collecting[1:]),
        "learning_fps": rate(steps, learning[1:]),
        "total_fps": rate(steps, whole[1:]),
    }
    curves: dict[str, Any] = {own: [point.get(own) for point in points] for own in known}
    results = {"curve": curve, "score": score, "time_to_score_s": next(reached, None)}
    config = {
        **sim_settings(env.sim),
        "substeps": env.task.substeps,
        "learner": trainer.learner,
        "recipe": dataclasses.asdict(recipe),
    }
    framework = "abreast" if trainer.learner == "compiled" else trainer.learner
    run = {"task": name, "seed": seed, "num_envs": env.num_envs, "framework": framework, "config": config}
    return new_report(
        "train", run, runtime=runtime, learning={**results, "elapsed_s": elapsed, "series_per_iter": curves}
    )
