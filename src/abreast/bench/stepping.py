"""How fast an environment steps: under random actions, or under a policy, which is judged too."""

import contextlib
import time
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import torch

from abreast.bench.report import Report, new_report, rate, spread
from abreast.bench.timing import profile, wait_for
from abreast.bench.vector_env import Outcome, VectorEnv
from abreast.env import Step
from abreast.policy.network import forget
from abreast.sim import checks

MOST_STEPS = 10**7


def runtime(
    env: Any,
    steps: int = 200,
    warmup: int = 20,
    seed: int = 0,
    synchronise: bool = False,
    substeps: int | None = None,
    name: str = "",
) -> Report:
    """Times each call of `step` until it returns. Drawing the actions is not counted.

    `synchronise` waits for the device around each step and its physics. That splits the time in two, and
    lowers the rate. `substeps` is the physics steps in a step, for an environment that is not ours.
    """
    subject = VectorEnv(env, substeps)
    clock = _Clock(subject, subject.random_policy(seed), seed, warmup, synchronise)
    for _ in clock.steps(steps):
        pass
    return clock.report("runtime", name)


def play(
    env: Any,
    policy: Callable[[Any], Any],
    episodes: int = 1,
    steps: int = 10_000,
    warmup: int = 20,
    seed: int = 0,
    synchronise: bool = False,
    substeps: int | None = None,
    name: str = "",
) -> Report:
    """Runs until each environment has completed `episodes`, or for `steps`. The rest is as in `runtime`.

    Each environment counts once, with the mean of those episodes, so short ones weigh no more than long ones.
    """
    subject = VectorEnv(env, substeps)
    clock = _Clock(subject, policy, seed, warmup, synchronise)
    tally = _Tally(subject, checks.count("episodes", episodes, 1, MOST_STEPS))
    with contextlib.closing(clock.steps(steps, from_reset=True)) as taken:
        for step in taken:
            if tally.add(subject.outcome(step)):
                break
    return clock.report("play", name, **tally.results())


class _Clock:
    def __init__(
        self, subject: VectorEnv, policy: Callable[[Any], Any], seed: int, warmup: int, synchronise: bool
    ) -> None:
        self._subject = subject
        self._policy = policy
        self._seed = seed
        self._synchronise = synchronise
        self._warmup = checks.count("warmup", warmup, 0, MOST_STEPS)
        self._acting = list[float]()
        self._stepping = list[float]()
        self._physics = list[float]()

    def steps(self, count: int, from_reset: bool = False) -> Generator[tuple, None, None]:
        subject = self._subject
        device = self._subject.device if self._synchronise else None
        count = checks.count("steps", count, 1, MOST_STEPS)
        obs = subject.reset(self._seed)
        subject.stagger()
        for _ in range(self._warmup):
            obs = subject.env.step(self._act(obs))[0]
        if from_reset:
            obs = subject.reset(self._seed)
            forget(self._policy)
        with profile(subject.env) if self._synchronise else contextlib.nullcontext() as calls:
            for _ in range(count):
                began = time.perf_counter()
                actions = self._act(obs)
                wait_for(device)
                acted = time.perf_counter()
                step = subject.env.step(actions)
                wait_for(device)
                self._stepping.append(time.perf_counter() - acted)
                self._acting.append(acted - began)
                if calls is not None:
                    self._physics.append(sum(calls.physics))
                    calls.physics.clear()
                obs = step[0]
                if isinstance(step, Step):
                    forget(self._policy, step.terminated | step.truncated)
                yield step

    def report(self, kind: str, name: str, **results: Any) -> Report:
        subject = self._subject
        seconds = np.array(self._stepping)
        timing = {
            "measurement_mode": "serialized_synchronized" if self._synchronise else "host_return",
            "warmup_steps": self._warmup,
            "environment_step_calls": len(seconds),
            "environment_step_time_s": spread(seconds),
            "environment_step_fps": rate(subject.num_envs, seconds),
            "physics_step_fps": subject.substeps and rate(subject.num_envs * subject.substeps, seconds),
            "simulation_step_time_s": spread(self._physics),
            "outside_simulation_step_time_s": spread(seconds - self._physics) if self._physics else None,
            "outside_simulation_step_fraction": 1 - sum(self._physics) / seconds.sum()
            if self._physics
            else None,
            "step_times_s": self._stepping,
        }
        run = {"task": name or type(subject.env).__name__, "seed": self._seed, "num_envs": subject.num_envs}
        figures: dict[str, Any] = {"environment_step_timing": timing}
        if kind == "play":
            figures |= {
                "policy_time_s": spread(self._acting),
                "total_fps": rate(subject.num_envs, seconds + self._acting),
            }
        config = {**subject.settings, "substeps": subject.substeps}
        return new_report(kind, {**run, "config": config}, runtime=figures, **results)

    @torch.no_grad()
    def _act(self, obs: Any) -> Any:
        return self._policy(obs)


class _Tally:
    """The return, the length and the success of each environment's first episodes."""

    def __init__(self, subject: VectorEnv, wanted: int) -> None:
        count = subject.num_envs
        self._wanted = wanted
        self._idles_after_end = subject.resets_in_next_step
        self._running = np.zeros((2, count))
        self._totals = np.zeros((3, count))
        self._completed = np.zeros(count, int)
        self._idle = np.zeros(count, bool)
        self._has_success = False

    def add(self, outcome: Outcome) -> bool:
        """Gives whether all have completed."""
        self._running += np.where(self._idle, 0, [outcome.reward, np.ones(len(self._idle))])
        counted = outcome.done & (self._completed < self._wanted)
        self._totals[:2] += np.where(counted, self._running, 0)
        if outcome.success is not None:
            self._totals[2] += counted & outcome.success
            self._has_success = True
        self._completed += counted
        self._running[:, outcome.done] = 0
        self._idle = outcome.done & self._idles_after_end
        return bool((self._completed == self._wanted).all())

    def results(self) -> dict[str, Any]:
        some = self._completed > 0
        returns, lengths, successes = self._totals[:, some] / self._completed[some]
        return {
            "episodes_completed": int(self._completed.sum()),
            "unfinished_envs": int((self._completed < self._wanted).sum()),
            "reward": spread(returns),
            "ep_length": spread(lengths),
            "success_rate": float(successes.mean()) if self._has_success and some.any() else None,
        }
