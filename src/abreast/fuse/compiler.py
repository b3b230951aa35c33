"""Runs lists of stages: neighbours that can be compiled as one kernel, and the others in torch between."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence

from torch import Tensor

from abreast.fuse.fused import Fused, Obstacle
from abreast.fuse.reach import Scope
from abreast.fuse.stages import Memory, Stage

log = logging.getLogger(__name__)

_TO_STAY_COMPILED = "a float tensor that is used as it is may change, and stay compiled"


class Compiler:
    """Compiles the phases of one environment, when the first of them is run."""

    def __init__(self, memory: Memory, threads: int, scope: Scope, is_on: bool = True) -> None:
        self.memory = memory
        self.left_to_torch: dict[str, str] = {}
        """Why, for each stage's name."""
        self._threads = threads
        self._scope = scope
        self._is_on = is_on
        self._phases: list[Phase] = []
        self._kernels: dict[tuple[Stage, ...], Fused] = {}
        self._plans: dict[Phase, list[Fused | Stage]] = {}
        self._doubted: set[Fused] = set()
        if is_on and (device := memory.every_row.device).type != "cpu":
            self._is_on = False
            log.info(
                "The task's terms run in torch: they are compiled only for the CPU, and not for %s.", device
            )

    def phase(self, stages: Sequence[Stage], is_masked: bool = False) -> Phase:
        """Stages that run in order: in every row or, if `is_masked`, in those of a mask."""
        self._phases.append(Phase(self, stages, is_masked))
        return self._phases[-1]

    def leave_to_torch(self, name: str, reason: str, level: int = logging.WARNING) -> None:
        """From now on the stages of this name are not compiled. One line in the log says so."""
        if self._is_on and name not in self.left_to_torch:
            self.left_to_torch[name] = reason
            self._plans = {}
            log.log(level, "%s runs in torch, since %s.", name, reason)

    def plan(self, phase: Phase) -> list[Fused | Stage]:
        """A phase as kernels and the stages between them."""
        while phase not in self._plans:
            try:
                self._plans = {each: self._split(each) for each in self._phases}
            except Obstacle as obstacle:
                self.leave_to_torch(obstacle.stage.name, obstacle.reason)
            else:
                # All now, so that no pause comes in mid-run, and only now that none will be split again.
                for part in itertools.chain(*self._plans.values()):
                    if isinstance(part, Fused):
                        part.load(self._threads)
        return self._plans[phase]

    def run(self, kernel: Fused, ids: Tensor) -> None:
        """Runs a kernel if it can be trusted, and otherwise its stages in torch."""
        if changes := kernel.changes():
            for name, change in changes.items():
                self.leave_to_torch(name, f"{change} has changed ({_TO_STAY_COMPILED})")
            kernel.run_in_torch(ids)
        elif not (kernel.is_due_for_check() or kernel in self._doubted) or kernel.agrees_with_torch(ids):
            self._doubted.discard(kernel)
            kernel.run(ids)
        else:
            self._find_culprits(kernel, ids)

    def close(self) -> None:
        """Ends the kernels' threads."""
        for kernel in self._kernels.values():
            kernel.close()

    def _split(self, phase: Phase) -> list[Fused | Stage]:
        def is_compiled(stage: Stage) -> bool:
            return self._is_on and stage.is_compilable and stage.name not in self.left_to_torch

        parts: list[Fused | Stage] = []
        for compiled, neighbours in itertools.groupby(phase.stages, is_compiled):
            stages = tuple(neighbours)
            if compiled and stages not in self._kernels:
                self._kernels[stages] = Fused(stages, self.memory, self._scope, phase.is_masked)
            parts += [self._kernels[stages]] if compiled else stages
        return parts

    def _find_culprits(self, kernel: Fused, ids: Tensor) -> None:
        """Goes through the stages in torch, and tries each as a kernel of its own on the way."""
        culprits = []
        for stage in kernel.stages:
            alone = Fused([stage], self.memory, self._scope, kernel.is_masked)
            alone.load(threads=1)
            if not alone.agrees_with_torch(ids):
                culprits.append(stage)
            stage.run_in_torch(ids)
        # With none, one stage's rounding has tipped a comparison in another. That is rare, unless it recurs.
        for stage in culprits or (kernel.stages if kernel in self._doubted else []):
            self.leave_to_torch(stage.name, "it gave another result when compiled")
        self._doubted.add(kernel)


class Phase:
    """Stages in order. `Compiler.phase` makes one, and calling it runs them."""

    def __init__(self, compiler: Compiler, stages: Sequence[Stage], is_masked: bool) -> None:
        self._compiler = compiler
        self.stages = stages
        self.is_masked = is_masked

    def __call__(self, mask: Tensor | None = None) -> None:
        """Runs the stages, in the rows of `mask` if the phase takes one."""
        # The mask's rows are packed into full vectors, so a few resets cost a few rows' time.
        ids = self._compiler.memory.every_row if mask is None else mask.nonzero()[:, 0]
        for part in self._compiler.plan(self) if len(ids) else ():
            if isinstance(part, Fused):
                self._compiler.run(part, ids)
            else:
                part.run_in_torch(ids)
