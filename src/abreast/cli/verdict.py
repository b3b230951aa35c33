"""How a run ends: a short trial, and a verdict in the task's own measures."""

import importlib.util
import statistics

from abreast import shell
from abreast.cli.eval import show_performances, show_results
from abreast.cli.output import say
from abreast.cli.train_flags import Running
from abreast.cli.training import backend_again, env_options
from abreast.env import Env, Task
from abreast.learn.curves import read_curves
from abreast.learn.levels import levels_to_judge
from abreast.motion import playhead_of
from abreast.policy import Run
from abreast.policy.evaluate import Estimate, evaluate_levels
from abreast.policy.performances import performances

_TRIAL_ENVS = 64
_TRIAL_STEPS = 250
_LONGEST_TRIAL_CLIP = 60
"""In seconds."""


def conclude(run: Run, task: Task, trained_in: Env, flags: Running) -> None:
    """Tries the policy, and says how it does and what may come next."""
    if diverged := int(trained_in.guard.counts.sum()):
        advice = "" if trained_in.guard.recorder else " To look into it, add --dumps 5."
        say(f"{diverged:,} episodes diverged.{advice}")
    seed = run.facts["seed"] ^ 1  # Any but the one that it was trained with.
    levels = levels_to_judge(run, task)
    # A quick look needs only the first and the last.
    del levels[1:-1]
    with _trial_env(run, task, trained_in, flags) as env:
        env.steps_before = int(env.total_steps.max())
        env.reset(seed=seed)
        if (playhead := playhead_of(env)) and max(playhead.reference.seconds()) <= _LONGEST_TRIAL_CLIP:
            clips = performances(env, run.policy(task), playhead)
            show_performances(env.sim.backend, clips)
            measures = f"It gets through {statistics.fmean(clip.completed for clip in clips):.0%} of a clip."
        else:
            env.parts.endings.step_limit.fill_(_TRIAL_STEPS)
            results = evaluate_levels(env, run.policy(task), levels, seed=seed)
            show_results({env.sim.backend: results}, env.num_envs, min(env.max_episode_steps, _TRIAL_STEPS))
            measures = _measures(results.overall, task)
    say(" ".join(["\nVerdict:", measures, *_course(read_curves(run.folder / "tensorboard"), task)]))
    quoted = shell.quote(str(run.folder))
    say(f"\nWatch it:           abreast play {quoted}")
    say(f"Judge it on MuJoCo: abreast eval {quoted} --backend mujoco")
    missing = "" if importlib.util.find_spec("tensorboard") else "   (after pip install tensorboard)"
    say(f"See the curves:     tensorboard --logdir {quoted}{missing}")


def _measures(figures: dict[str, Estimate], task: Task) -> str:
    means = " and ".join(f"a mean {name} of {figures[name].mean:.3g}" for name in task.metrics or ["return"])
    if "success" in figures:
        return f"It succeeds in {figures['success'].mean:.0%} of these episodes, with {means}."
    return f"It has {means}, in episodes of {figures['length'].mean:.0f} steps."


def _course(curves: dict[str, dict[int, float]], task: Task) -> list[str]:
    """What the end of training was like, and whether more would help."""

    def tenths(name: str) -> list[float]:
        """A curve's mean in each tenth of training, from the last tenth back."""
        values = list(curves[name].values())
        size = max(len(values) // 10, 1)
        return [statistics.fmean(values[max(end - size, 0) : end]) for end in range(len(values), 0, -size)]

    if "episode/return" not in curves:
        return ["No episode ended in training, so train for longer."]
    sentences = []
    shares = {
        name: tenths(curve)[0] for name in task.terminations if (curve := f"terminations/{name}") in curves
    }
    if causes := [f"{share:.0%} ended by {name!r}" for name, share in shares.items() if share >= 0.005]:
        sentences.append(f"Of training's last episodes, with its exploration, {' and '.join(causes)}.")
    for name in task.curricula:
        sentences.append(f"It reached a mean {name} level of {tenths(f'curriculum/{name}')[0]:.1f}.")
    last, *earlier = returns = tenths("episode/return")
    spread = max(returns) - min(returns)
    if len(earlier) < 5:
        return sentences
    # A return also falls as a curriculum gets harder, and if it is below zero, as episodes get longer.
    if last < max(earlier) - 0.2 * spread and not task.curricula and max(returns) >= 0:
        return [*sentences, "Its return has fallen from its peak: try --checkpoint best."]
    if last > earlier[1] + 0.1 * spread:
        return [*sentences, "Its return was still rising, so more iterations should help."]
    return [*sentences, "Its return has levelled off."]


def _trial_env(run: Run, task: Task, trained_in: Env, flags: Running) -> Env:
    """The one that has trained, whose kernels are loaded, unless it is too small or would write dumps."""
    if trained_in.num_envs >= _TRIAL_ENVS and not flags.dumps:
        return trained_in
    backend = backend_again(flags.backend, trained_in.sim.backend)
    options = env_options(flags, run.folder) | {"backend": backend, "dumps": None}
    return run.make_env(_TRIAL_ENVS, task, **options)
