"""Runs lists of stages: neighbours that can be compiled as one kernel, and the others in torch between."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from abreast.fuse.fused import Fused, Obstacle
from abreast.fuse.reach import Scope
from abreast.fuse.stages import Chosen, Memory, Stage
from abreast.jit.building import assembled
from abreast.jit.codegen import Target
from abreast.jit.warps import WarpTarget

log = logging.getLogger(__name__)

_TO_STAY_COMPILED = "a float tensor that is used as it is may change, and stay compiled"


class Compiler:
    """Compiles the phases of one environment, when the first of them is run. By default for this CPU."""

    def __init__(
        self, memory: Memory, threads: int, scope: Scope, is_on: bool = True, target: Target | None = None
    ) -> None:
        self.memory = memory
        self.target = target or Target.host()
        self.is_on_warps = isinstance(self.target, WarpTarget)
        self.everywhere = torch.ones_like(memory.every_row, dtype=torch.bool)
        self.left_to_torch: dict[str, str] = {}
        """Why, for each stage's name."""
        self._threads = threads
        self._scope = scope
        self._is_on = is_on
        self._phases: list[Phase] = []
        self._kernels: dict[tuple[Stage, ...], Fused] = {}
        self._plans: dict[Phase, list[Fused | Stage]] = {}
        self._doubted: set[Fused] = set()

    def phase(self, stages: Sequence[Stage], is_masked: bool = False) -> Phase:
        """Stages that run in order: in every row or, if `is_masked`, in those of a mask."""
        self._phases.append(Phase(self, stages, is_masked))
        return self._phases[-1]

    def leave_to_torch(self, name: str, reason: str) -> None:
        """From now on the stages of this name are not compiled. One line in the log says so."""
        if self._is_on and name not in self.left_to_torch:
            self.left_to_torch[name] = reason
            self._plans = {}
            log.warning("%s runs in torch, since %s.", name, reason)

    def plan(self, phase: Phase) -> list[Fused | Stage]:
        """A phase as kernels and the stages between them."""
        while phase not in self._plans:
            try:
                self._plans = {each: self._split(each) for each in self._phases}
            except Obstacle as obstacle:
                self.leave_to_torch(obstacle.stage.name, obstacle.reason)
            else:
                # All now, so that no pause comes in mid-run, and only now that none will be split again.
                parts = itertools.chain(*self._plans.values())
                self._load([part for part in parts if isinstance(part, Fused)])
        return self._plans[phase]

    def run(self, kernel: Fused, rows: Chosen, is_checked: bool = False) -> None:
        """Runs a kernel if it can be trusted, and otherwise its stages in torch."""
        if not self.is_current(kernel):
            kernel.run_in_torch(rows)
            return
        is_checked |= kernel.is_due_for_check() or kernel in self._doubted
        if is_checked and len(rows.ids) and not kernel.agrees_with_torch(rows):
            self._find_culprits(kernel, rows)
        else:
            self._doubted.discard(kernel)
            kernel.run(rows)

    def is_current(self, kernel: Fused) -> bool:
        """Whether all that it was compiled with is unchanged. Stages for which it is not go to torch."""
        changes = kernel.changes()
        for name, change in changes.items():
            self.leave_to_torch(name, f"{change} has changed ({_TO_STAY_COMPILED})")
        return not changes

    def close(self) -> None:
        """Ends the kernels' threads."""
        for kernel in self._kernels.values():
            kernel.close()

    def _split(self, phase: Phase) -> list[Fused | Stage]:
        def is_compiled(stage: Stage) -> bool:
            return self._is_on and stage.is_compilable and stage.name not in self.left_to_torch

        parts: list[Fused | Stage] = []
        for compiled, neighbours in itertools.groupby(phase.stages, is_compiled):
            if not compiled:
                parts += neighbours
                continue
            for stages in _between_engine_calls(list(neighbours)):
                if stages not in self._kernels:
                    self._kernels[stages] = self._fused(stages, phase.is_masked)
                parts.append(self._kernels[stages])
        return parts

    def _load(self, kernels: list[Fused]) -> None:
        new = [kernel for kernel in kernels if kernel.source]
        codes = assembled("the task's terms", [kernel.source for kernel in new], self.target, self._threads)
        for kernel, code in zip(new, codes, strict=True):
            kernel.load(code, self._threads)

    def _fused(self, stages: Sequence[Stage], is_masked: bool) -> Fused:
        return Fused(stages, self.memory, self._scope, is_masked, self.target)

    def _find_culprits(self, kernel: Fused, rows: Chosen) -> None:
        """Goes through the stages in torch, and tries each as a kernel of its own on the way."""
        culprits = []
        for stage in kernel.stages:
            alone = self._fused([stage], kernel.is_masked)
            self._load([alone])
            if not alone.agrees_with_torch(rows):
                culprits.append(stage)
            stage.run_in_torch(rows.ids)
        # With none, one stage's rounding has tipped a comparison in another. That is rare, unless it recurs.
        for stage in culprits or (kernel.stages if kernel in self._doubted else []):
            self.leave_to_torch(stage.name, "it gave another result when compiled")
        self._doubted.add(kernel)


def _between_engine_calls(stages: list[Stage]) -> Iterator[tuple[Stage, ...]]:
    """A kernel ends where an engine's must follow. A stage that seldom acts on one has a kernel to itself."""
    first = 0
    for end, (stage, following) in enumerate(itertools.pairwise(stages), 1):
        if stage.then or (following.then and following.idle_unless is not None):
            yield tuple(stages[first:end])
            first = end
    yield tuple(stages[first:])


class Phase:
    """Stages in order. `Compiler.phase` makes one, and calling it runs them."""

    def __init__(self, compiler: Compiler, stages: Sequence[Stage], is_masked: bool) -> None:
        self._compiler = compiler
        self.stages = stages
        self.is_masked = is_masked

    def __call__(self, mask: Tensor | None = None, is_checked: bool = False) -> None:
        """Runs the stages, in the rows of `mask` if the phase takes one. It must not be one they change.

        With `is_checked`, each kernel is first compared with torch, whether or not that is due.
        """
        if not self.stages:
            return
        compiler = self._compiler
        rows = Chosen(compiler.everywhere if mask is None else mask)
        is_idle = mask is not None and not compiler.is_on_warps and not len(rows.ids)
        for part in () if is_idle else compiler.plan(self):
            if isinstance(part, Fused):
                compiler.run(part, rows, is_checked)
            else:
                part.run_in_torch(rows.ids)
