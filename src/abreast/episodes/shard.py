"""Slots here, or in a Ray worker. If that dies, their episodes are played again in a new one."""

import copy
import logging
from collections.abc import Callable, Mapping
from typing import Any

from abreast.cluster import Cluster, WorkerLostError, answer, ask, dismiss, wait_for_room
from abreast.episodes.resolve import Job
from abreast.episodes.slots import Outcome, Slots, failure
from abreast.trials.parts import Action

log = logging.getLogger(__name__)

DEATHS_ALONE = 2
"""An episode has failed once it has killed a worker this often with no other episode in it."""
_History = list[tuple[Action | None, bool]]
"""Each step's action, and whether the step was scored."""


class _RemoteSlots(Slots):
    """`Slots` whose calls all answer alike, with the outcomes of the slots that they changed."""

    def start_all(self, jobs: Mapping[int, Job | None]) -> dict[int, Outcome]:
        self.fill(jobs)
        return {slot: Outcome(job and self.runs[slot].observe()) for slot, job in jobs.items()}

    def verify(self, actions: Mapping[int, Action | None]) -> dict[int, Outcome]:
        self.parse(actions)
        return {}

    def replay(self, jobs: Mapping[int, Job], histories: Mapping[int, _History]) -> dict[int, Outcome]:
        """The histories all end now, so the longest begins first."""
        outcomes: dict[int, Outcome] = {}
        for ago in range(max(map(len, histories.values()), default=0), -1, -1):
            starting = {slot: job for slot, job in jobs.items() if len(histories[slot]) == ago}
            outcomes |= self.start_all(starting)
            steps = {slot: history[-ago] for slot, history in histories.items() if 0 < ago <= len(history)}
            if steps:
                actions = {slot: action for slot, (action, _) in steps.items()}
                outcomes |= self.step(actions, all(scored for _, scored in steps.values()))
        return outcomes


class Shard:
    """One worker's share of the slots, or all of them if there are no workers.

    Each method starts its call, and gives a function that waits for the outcome of each slot.
    """

    def __init__(self, count: int, cluster: Cluster) -> None:
        self._count = count
        self._cluster = cluster
        self._actor = cluster.spawn(_RemoteSlots, count, cluster.threads) if cluster.workers else None
        self._local = _RemoteSlots(count, None)
        self._jobs: dict[int, Job] = {}
        self._histories: dict[int, _History] = {}

    def start(self, jobs: Mapping[int, Job | None]) -> Callable[[], dict[int, Outcome]]:
        """Gives these slots new episodes, or with None leaves them empty."""
        for slot, job in jobs.items():
            self._forget(slot)
            if job is not None:
                self._jobs[slot] = job
                self._histories[slot] = []
        return self._call("start_all", jobs)

    def verify(self, actions: Mapping[int, Action | None]) -> Callable[[], dict[int, Outcome]]:
        """Checks the actions, and moves nothing."""
        return self._call("verify", actions)

    def step(self, actions: Mapping[int, Action | None], scored: bool) -> Callable[[], dict[int, Outcome]]:
        """Steps every running slot. The actions must have been verified, or a replay would stumble."""
        if self._actor:
            for slot, history in self._histories.items():
                history.append((copy.deepcopy(actions.get(slot)), scored))
        return self._call("step", actions, scored)

    def close(self) -> None:
        """Lets the worker go, and frees the engines here."""
        self._actor = None
        self._local.close()

    def _call(self, method: str, *arguments: Any) -> Callable[[], dict[int, Outcome]]:
        if not self._actor:
            return lambda: getattr(self._local, method)(*arguments)
        future = ask(self._actor, method, *arguments)

        def wait() -> dict[int, Outcome]:
            try:
                outcomes = answer(future, self._cluster.deadline)
            except WorkerLostError:
                outcomes = self._recover()
                if method == "verify":
                    outcomes |= self._call(method, *arguments)()
            for slot in [slot for slot, outcome in outcomes.items() if outcome.result]:
                self._forget(slot)
            return outcomes

        return wait

    def _recover(self) -> dict[int, Outcome]:
        log.warning("A worker died; its episodes are being played again.")
        if (outcomes := self._replay(list(self._jobs))) is not None:
            return outcomes
        failed = {
            slot: Outcome(None, terminated=True, result=failure(job, "it keeps killing its worker"))
            for slot, job in self._jobs.items()
            if all(self._replay([slot]) is None for _ in range(DEATHS_ALONE))
        }
        if (outcomes := self._replay([slot for slot in self._jobs if slot not in failed])) is None:
            raise WorkerLostError("workers keep dying, and no one episode is the cause")
        return outcomes | failed

    def _replay(self, slots: list[int]) -> dict[int, Outcome] | None:
        """In a new worker. Gives None if that dies too."""
        dismiss(self._actor)
        self._actor = self._cluster.spawn(_RemoteSlots, self._count, self._cluster.threads)
        wait_for_room(self._actor)
        jobs, histories = ({slot: table[slot] for slot in slots} for table in (self._jobs, self._histories))
        try:
            return answer(ask(self._actor, "replay", jobs, histories), self._cluster.deadline)
        except WorkerLostError:
            return None

    def _forget(self, slot: int) -> None:
        self._jobs.pop(slot, None)
        self._histories.pop(slot, None)
