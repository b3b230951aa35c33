"""Some stages as one kernel."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from abreast.fuse.cells import UntraceableError
from abreast.fuse.faults import Faults
from abreast.fuse.reach import Scope, watch_stage
from abreast.fuse.stages import Chosen, Memory, Stage
from abreast.fuse.tracer import Tracer
from abreast.fuse.watch import Watch
from abreast.jit.chain import Call
from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.jit.warp_kernel import BoundWarpKernel, WarpKernel
from abreast.jit.warps import WarpTarget

_CLOSE = {"rtol": 1e-3, "atol": 1e-4}
_CHECKED_RUNS = {2, *(16**n for n in range(16))}
_ROWS_A_TIE = 200
"""Where rounding decides a comparison, the two may differ by any amount. So one row in this many may."""


class Obstacle(Exception):
    """Why a stage cannot be compiled faithfully."""

    def __init__(self, stage: Stage, reason: str) -> None:
        self.stage = stage
        self.reason = reason


class Fused:
    """Making one traces the stages, which changes nothing, or raises an `Obstacle`. Then `load` it."""

    def __init__(
        self, stages: Sequence[Stage], memory: Memory, scope: Scope, is_masked: bool, target: Target
    ) -> None:
        self.stages = stages
        self.is_masked = is_masked
        self._memory = memory
        self._watches: list[Watch] = []
        self._target = target
        self.source = target.source(lambda _: self._trace(scope))
        """LLVM's text, until it is loaded."""
        self._all_watched = Watch.union(self._watches)
        self._kernel: Kernel | BoundWarpKernel | None = None
        self._runs = 0

    def load(self, code: bytes, threads: int) -> None:
        """Takes what `source` compiles to."""
        self.source = ""
        if isinstance(self._target, WarpTarget):
            self._kernel = BoundWarpKernel(WarpKernel(code, self._memory.every_row.device), self._arrays)
        else:
            self._kernel = Kernel(code, self._target, [x.data_ptr() for x in self._arrays], threads)

    def calls(self, mask: Tensor) -> list[Call]:
        """What does the stages' work in the rows of a live mask. Afterwards, look at `faults`."""
        first = self.stages[0]
        last = self.stages[-1]
        if first is last and first.idle_unless is not None and not self.is_masked:
            mask = first.idle_unless
        return [Call(self._kernel, mask), *last.then]

    def run(self, rows: Chosen) -> None:
        """Does what the stages would in these rows."""
        for call in self.calls(rows.mask):
            call()
        self.faults.raise_first()

    def run_in_torch(self, rows: Chosen) -> None:
        """The same, with the stages as they are written."""
        for stage in self.stages:
            stage.run_in_torch(rows.ids)

    def changes(self) -> dict[str, str]:
        """By each stage's name, a value that it was compiled with and that is no longer the same."""
        if self._all_watched.first_change() is None:
            return {}
        changes = zip(self.stages, map(Watch.first_change, self._watches), strict=True)
        return {stage.name: change for stage, change in changes if change}

    def is_due_for_check(self) -> bool:
        """Counts a run. The first two are checked, and then the 16th, the 256th and so on."""
        self._runs += 1
        return self._runs in _CHECKED_RUNS

    def agrees_with_torch(self, rows: Chosen) -> bool:
        """Runs both from the present state, and leaves that as it was."""
        # It was traced with every row, and must not depend on how many there are.
        is_tried_alone = self.is_masked and self._runs <= 1 and len(rows.ids) > 1
        return all(map(self._agrees_in, [rows, rows.last()] if is_tried_alone else [rows]))

    def close(self) -> None:
        """Ends its threads."""
        if self._kernel is not None:
            self._kernel.close()

    def _agrees_in(self, rows: Chosen) -> bool:
        expected = self._outcome(self.run_in_torch, rows)
        differs = torch.zeros_like(rows.ids, dtype=torch.bool)
        for ours, theirs in zip(self._outcome(self.run, rows), expected, strict=True):
            same = (
                ours.isclose(theirs, **_CLOSE, equal_nan=True) if ours.is_floating_point() else ours == theirs
            )
            differs |= ~same.reshape(len(differs), -1).all(1)
        return int(differs.sum()) <= len(differs) // _ROWS_A_TIE

    def _outcome(self, work: Callable[[Chosen], None], rows: Chosen) -> list[Tensor]:
        # The engine's kernels change more than the tracer saw.
        with self._memory.kept(None if self.stages[-1].then else self._changed):
            work(rows)
            return [self._memory.stand_ins.get(tensor, tensor)[rows.ids] for tensor in self._stored]

    def _trace(self, scope: Scope) -> None:
        tracer = Tracer(self._memory)
        for stage in self.stages:
            try:
                self._watches.append(watch := watch_stage(stage, scope))
                with watch.forbidding_changes():
                    tracer.follow(stage, self.is_masked)
                watch.add(tracer.outside.take_places())
            except UntraceableError as obstacle:
                raise Obstacle(stage, str(obstacle)) from None
            except Exception as error:
                # If the mistake is the function's own, torch will raise it again.
                raise Obstacle(stage, f"tracing it raised {error!r}") from None
        self._changed, self._stored = tracer.finish()
        self._arrays = tracer.arrays
        self.faults = Faults(tracer.faults, tracer.errors)
