"""Data-parallel PPO on Ray. Each worker steps its own environments, and they average every gradient."""

import datetime
import logging
import os
import socket
import tempfile
import uuid
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
import torch.distributed
from torch.utils._pytree import tree_map_only

from abreast.cluster import LOOPBACK, Call, Cluster, WorkerLostError, dismiss, first_to_end, wait_for_room
from abreast.env import Env, Recipe, Task
from abreast.learn.learner import LearnerName, choose_learner
from abreast.learn.trainer import Trainer
from abreast.policy import Policy

log = logging.getLogger(__name__)

_RESTARTS = 3
"""In a row, with no checkpoint in between."""
_TIMEOUT = datetime.timedelta(minutes=5)


def backend_for(gpus: list[str | None]) -> str:
    """The backend of torch.distributed for workers on these GPUs. NCCL refuses two workers on one GPU."""
    if None in gpus:
        return "gloo"
    if len(set(gpus)) == len(gpus):
        return "nccl"
    log.warning(
        "%d workers share %d GPU(s), so their gradients cross the CPU, by gloo. "
        "For NCCL, use --gpus-per-worker 1.",
        len(gpus),
        len(set(gpus)),
    )
    return "gloo"


class _Rank:
    """One worker."""

    def __init__(
        self, rank: int, size: int, task: Task, recipe: Recipe, seed: int, options: dict[str, Any]
    ) -> None:
        import ray

        self._rank = rank
        self._size = size
        self._recipe = recipe
        self._address = ray.util.get_node_ip_address()
        self._seed = int(np.random.SeedSequence([seed, rank]).generate_state(1)[0])
        self._env = Env(task, recipe.num_envs // size, seed=self._seed, **options)
        self._trainer: Any = None
        # Left to themselves, torch's store and gloo listen on every interface, or on the host name's.
        self._listener = socket.create_server((self._address, 0))
        for name, addresses in psutil.net_if_addrs().items():
            if any(address.address == self._address for address in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", name)

    def meeting_point(self) -> tuple[str, int, str]:
        host, port = self._listener.getsockname()
        return (
            host,
            port,
            str(Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir(), f"store-{uuid.uuid4().hex}")),
        )

    def gpu(self) -> str | None:
        """The UUID of the GPU that this worker learns on, if it does."""
        device = self._env.device
        return str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None

    def join(self, learner: LearnerName, backend: str, host: str, port: int, file: str) -> None:
        store: torch.distributed.Store
        if host == LOOPBACK:
            # A TCP store would ask the name server about its peers.
            store = torch.distributed.FileStore(file, self._size)
        else:
            own: dict[str, Any] = {"master_listen_fd": self._listener.detach()} if self._rank == 0 else {}
            store = torch.distributed.TCPStore(host, port, self._size, self._rank == 0, _TIMEOUT, **own)
        torch.distributed.init_process_group(
            backend, store=store, rank=self._rank, world_size=self._size, timeout=_TIMEOUT
        )
        group = {"global_rank": self._rank, "world_size": self._size}
        self._trainer = Trainer(self._env, self._recipe, self._seed, group, learner)
        # The compiled learner has shared its first weights already.
        if learner == "rsl_rl":
            self._trainer.algorithm.broadcast_parameters()

    def state(self) -> dict[str, Any]:
        """On the CPU, since the process that asks may have no GPU to unpickle a tensor onto."""
        return tree_map_only(torch.Tensor, lambda values: values.detach().cpu(), self._trainer.state())

    def iterate(self) -> dict[str, float]:
        """As plain numbers, for the same reason."""
        return {name: float(value) for name, value in self._trainer.iterate().items()}

    def load_state(self, state: dict[str, Any]) -> None:
        """A worker that the checkpoint did not have takes the learner, and keeps its own episodes."""
        shards = [state, *state.get("other_workers", [])]
        own = shards[self._rank] if self._rank < len(shards) else self._trainer.state()
        self._trainer.load_state(own | {name: state[name] for name in ("algorithm", "iteration")})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trainer, name)


class DistributedTrainer:
    """A `Trainer` on a connected cluster. After a worker's loss, all go back to the last `state`."""

    def __init__(
        self,
        cluster: Cluster,
        task: Task,
        recipe: Recipe,
        seed: int,
        learner: LearnerName = "compiled",
        **options: Any,
    ) -> None:
        if recipe.algo != "ppo":
            raise ValueError("only PPO trains on several workers")
        if recipe.num_envs < cluster.workers:
            raise ValueError(f"{cluster.workers} workers need at least as many environments")
        device_type = str(options.get("device", "cpu")).partition(":")[0]
        self.learner = choose_learner(learner, recipe, device_type, task.network is not None)
        """The name of the learner that the workers use."""
        self._cluster = cluster
        self._actors: list[Any] = []
        self._arguments = (cluster.workers, task, recipe, seed, options | {"threads": cluster.threads})
        self._saved: dict[str, Any] | None = None
        self.iteration = 0
        self._failures = 0
        self.steps_an_iteration = (
            recipe.rollout_steps * (recipe.num_envs // cluster.workers) * cluster.workers
        )

    @property
    def steps(self) -> int:
        """The environment steps so far, over all workers."""
        return self.iteration * self.steps_an_iteration

    def iterate(self) -> dict[str, float]:
        """One iteration on every worker. Each curve's point is the mean over the workers."""
        curves = defaultdict(list)
        for point in self._everywhere("iterate"):
            for name, value in point.items():
                curves[name].append(value)
        self.iteration += 1
        return {name: float(np.mean(values)) for name, values in curves.items()}

    def state(self) -> dict[str, Any]:
        """The learner, and every worker's episodes. After a loss, training goes back to the latest one."""
        first, *others = self._everywhere("state")
        if self._saved is None or first["iteration"] > self._saved["iteration"]:
            self._failures = 0
        self._saved = first | {"other_workers": [state | {"algorithm": None} for state in others]}
        return self._saved

    def load_state(self, state: dict[str, Any]) -> None:
        """Carries on from a `state`, which may be from any number of workers."""
        self._saved = state
        self.iteration = state["iteration"]
        self._everywhere("load_state", state)

    def policies(self) -> list[Policy]:
        """Each worker's copy of the policy. They are identical."""
        return self._everywhere("policy")

    def policy(self) -> Policy:
        """The policy as it is now, on the CPU."""
        return self.policies()[0]

    def close(self) -> None:
        """Ends the workers."""
        while self._actors:
            dismiss(self._actors.pop())

    def _everywhere(self, method: str, *arguments: Any) -> list[Any]:
        while True:
            try:
                if not self._actors:
                    self._start()
                return self._gather(method, *arguments)
            except WorkerLostError as loss:
                self.close()
                self._failures += 1
                if self._failures > _RESTARTS:
                    raise
                self.iteration = self._saved["iteration"] if self._saved else 0
                log.warning("A worker was lost (%s). Going back to iteration %d.", loss, self.iteration)

    def _start(self) -> None:
        self._actors = [
            self._cluster.spawn(_Rank, rank, *self._arguments) for rank in range(self._cluster.workers)
        ]
        for actor in self._actors:
            wait_for_room(actor)
        backend = backend_for(self._gather("gpu"))
        self._gather("join", self.learner, backend, *self._gather("meeting_point")[0])
        if self._saved is not None:
            self._gather("load_state", self._saved)

    def _gather(self, method: str, *arguments: Any) -> list[Any]:
        """Looks at answers as they come: the others would wait minutes for a worker that has gone."""
        calls = [Call(actor, method, *arguments, seconds=self._cluster.deadline) for actor in self._actors]
        answers: dict[Call, Any] = {}
        while unanswered := [call for call in calls if call not in answers]:
            call = first_to_end(unanswered)
            try:
                answers[call] = call.answer()
            except RuntimeError as error:
                cause = " ".join(str(error).split())
                if "ncclInvalid" in cause:
                    # New workers would be refused in the same way.
                    raise OSError(f"NCCL refuses these workers: {cause}") from error
                if "gloo" in cause.lower() or isinstance(error, torch.distributed.DistError):
                    raise WorkerLostError(f"the others lost their connection to it: {cause}") from error
                raise
        return [answers[call] for call in calls]
