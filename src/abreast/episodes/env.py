"""A vector environment that is fed from a finite queue of episodes."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from abreast.cluster import Cluster
from abreast.episodes.reader import EpisodeList, Episodes
from abreast.episodes.shard import Shard
from abreast.episodes.slots import Outcome
from abreast.sim import checks
from abreast.trials.data import Episode
from abreast.trials.parts import DT, Action, Observations

MAX_SLOTS = 65_536


class EpisodeEnv:
    """Runs a queue of episodes in some slots, a step of `dt` seconds at a time.

        with EpisodeEnv("episodes.jsonl", num_envs=4) as env:
            env.reset()
            while not env.finished:
                pairs = zip(env.observations(), env.active_episodes)
                *_, infos = env.step([episode and head_for_goal(obs, episode) for obs, episode in pairs])
                env.reset([slot for slot, info in enumerate(infos) if info])

    Args:
        episodes: A file of JSON Lines or YAML, or `Episode`s or dictionaries.
        num_envs: How many slots, over all workers.
        backend: The engine. An `EpisodeList` has its own.
        cluster: `Cluster`'s arguments, such as `workers`.
    """

    dt = DT

    def __init__(
        self, episodes: Episodes | EpisodeList, num_envs: int = 1, backend: str = "auto", **cluster: Any
    ) -> None:
        self.num_envs = checks.count("num_envs", num_envs, 1, MAX_SLOTS)
        placement = Cluster(**cluster)
        if num_envs < placement.workers:
            raise ValueError(f"{placement.workers} workers need at least as many slots, not {num_envs}")
        listed = episodes if isinstance(episodes, EpisodeList) else EpisodeList(episodes, backend)
        self._queue = listed.jobs()
        self._waiting = len(listed)
        self._episodes: list[Episode | None] = [None] * num_envs
        self._last = [Outcome(None)] * num_envs
        """Each slot's latest outcome. Its reward and its result stay only until `step` has given them."""
        count = max(1, placement.workers)
        self._is_remote = placement.workers > 0
        with contextlib.ExitStack() as stack:
            if placement.workers:
                stack.enter_context(placement.connected())
            self._shards = [
                stack.enter_context(contextlib.closing(Shard(-(-num_envs // count), placement)))
                for _ in range(count)
            ]
            self._cleanup = stack.pop_all()

    @property
    def active_episodes(self) -> list[Episode | None]:
        """For each slot, the episode that is running in it."""
        return list(self._episodes)

    @property
    def finished(self) -> bool:
        """Whether the queue is empty and no episode is running."""
        return not self._waiting and not any(self._episodes)

    def reset(
        self, env_ids: Sequence[int] | None = None
    ) -> tuple[list[Observations | None], list[Episode | None]]:
        """Gives these slots, or all, their next episodes. Each answer is None once the queue is empty."""
        ids = self._ids(env_ids)
        jobs = {slot: next(self._queue, None) for slot in ids}
        self._waiting -= sum(job is not None for job in jobs.values())
        for slot, job in jobs.items():
            self._episodes[slot] = job and job.episode
            self._last[slot] = Outcome(None)
        self._each_shard(Shard.start, jobs)
        return self.observations(ids), [self._episodes[slot] for slot in ids]

    def step(
        self, actions: Sequence[Action | None]
    ) -> tuple[list[Observations | None], list[float], list[bool], list[bool], list[dict[str, Any]]]:
        """Takes `{robot: {controller: arguments}}` for each slot. A robot left out keeps its command.

        The step that ends an episode has its result in `info`. The slot then stands still until its reset.
        """
        if not isinstance(actions, Sequence) or len(actions) != self.num_envs:
            raise ValueError(
                f"step takes a list of {self.num_envs} actions, with None for a slot that gets none"
            )
        # One worker's refusal must come before another has moved.
        if self._is_remote:
            self._each_shard(Shard.verify, dict(enumerate(actions)))
        self._each_shard(Shard.step, dict(enumerate(actions)), scored=True)
        outcomes = self._last
        self._last = [outcome._replace(reward=0.0, result=None) for outcome in outcomes]
        for slot, outcome in enumerate(outcomes):
            if outcome.result:
                self._episodes[slot] = None
        observations, rewards, terminated, truncated, results = map(list, zip(*outcomes, strict=True))
        return observations, rewards, terminated, truncated, [result or {} for result in results]

    def warm_up(self, steps: int = 10) -> list[Observations | None]:
        """Lets the running episodes settle, in steps that count towards neither time nor metrics."""
        for _ in range(checks.count("steps", steps, 0, 10**6)):
            self._each_shard(Shard.step, dict.fromkeys(range(self.num_envs)), scored=False)
        return self.observations()

    def observations(self, env_ids: Sequence[int] | None = None) -> list[Observations | None]:
        """The latest again, by robot and then by sensor."""
        return [self._last[slot].observations for slot in self._ids(env_ids)]

    def close(self) -> None:
        """Ends the workers and frees the engines."""
        self._shards = []
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ids(self, env_ids: Iterable[int] | None) -> list[int]:
        ids = [
            checks.count("a slot", slot, 0, self.num_envs - 1)
            for slot in (range(self.num_envs) if env_ids is None else env_ids)
        ]
        if len(set(ids)) < len(ids):
            raise ValueError(f"a slot is given twice in {ids}")
        return ids

    def _each_shard(self, method: Callable[..., Any], by_slot: Mapping[int, Any], **options: Any) -> None:
        """Calls a method of each `Shard` with its part of `by_slot`. Slot `i` is in shard `i % count`."""
        if not (count := len(self._shards)):
            raise RuntimeError("this EpisodeEnv is closed")
        # All are set to work before any is waited for.
        waits = {}
        for i, shard in enumerate(self._shards):
            if share := {slot // count: x for slot, x in by_slot.items() if slot % count == i}:
                waits[i] = method(shard, share, **options)
        for i, wait in waits.items():
            for own, outcome in wait().items():
                self._last[own * count + i] = outcome
