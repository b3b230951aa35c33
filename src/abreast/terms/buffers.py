"""All of an environment's state is in buffers: tensors with a row for each environment.

Snapshots, seeding and compiling work on these, and so need to know nothing about any term.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from abreast.terms.random import Distribution

Term = Callable[[Any], Tensor]
"""A function from the environment to a tensor with a row for each environment.

It may be called more than once a step, so it should change nothing. One that needs a memory is `Stateful`.
"""

ON_DEMAND = "on demand"
"""The moment under which `Buffers.clear` knows the buffers that `env.buffer` made."""
_DECLARED_UNDER = (
    "action",
    "commands",
    "contacts",
    "levels",
    "motors",
    "observations",
    "obs",
    "randomise",
    "terms",
)
"""A buffer whose name begins with one of these and a slash belongs to a part of a task."""


@dataclass(frozen=True)
class Buffer:
    """Declares one piece of a `Stateful` term's state.

    `Buffer(3)` is three zeros for each environment at the start of each episode, `Buffer(reset=joint_vel)`
    starts as the joints' velocities, and `Buffer(reset=Uniform(0, 1), when="start")` is drawn once.

    Args:
        shape: That of one environment's values. By default that of the `reset` term, or else one number.
        reset: What it starts as: a number, a draw, or a term's value in the episode's first state.
        when: Whether it starts over with each episode, or only when the environment is seeded.
        dtype: The type of its values.
    """

    shape: int | tuple[int, ...] | None = None
    _: KW_ONLY
    reset: float | Distribution | Term = 0
    when: Literal["reset", "start"] = "reset"
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        if self.when not in ("reset", "start"):
            raise ValueError(f"a buffer starts over at 'reset' or at 'start', not at {self.when!r}")
        if not (self.is_drawn or callable(self.reset) or isinstance(self.reset, int | float)):
            raise TypeError(f"a buffer resets to a number, a distribution or a term, not to {self.reset!r}")

    @property
    def is_drawn(self) -> bool:
        """Whether `reset` is a distribution."""
        return hasattr(self.reset, "quantile") and not isinstance(self.reset, Tensor)


class Buffers:
    """One environment's buffers, by name."""

    def __init__(self, num_envs: int, device: torch.device) -> None:
        self._num_envs = num_envs
        self._device = device
        self.state: dict[str, Tensor] = {}
        """What lasts from step to step, and so is in a snapshot."""
        self._fills: dict[str, dict[str, float]] = {"reset": {}, "start": {}, ON_DEMAND: {}}
        self.results: list[Tensor] = []
        """What each step writes anew."""
        self.temporaries: list[Tensor] = []
        """What one stage of a step hands to one later stage."""

    def declare(
        self,
        name: str,
        *shape: int,
        dtype: torch.dtype = torch.float32,
        fill: float = 0,
        when: str = "reset",
    ) -> Tensor:
        """New state, which goes back to `fill` at each "reset", or only at the "start" of a seed."""
        if name in self.state:
            raise ValueError(f"two buffers are both named {name!r}")
        self.state[name] = self._zeros(shape, dtype).fill_(fill)
        self._fills[when][name] = fill
        return self.state[name]

    def on_demand(self, name: str, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """The state of this name, which is made if this is its first use."""
        if name not in self.state:
            self.declare(name, *shape, dtype=dtype, when=ON_DEMAND)
        return self.state[name]

    def on_demand_names(self) -> set[str]:
        """Those of the buffers that `on_demand` has made."""
        return set(self._fills[ON_DEMAND])

    def result(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Room for something that each step writes before anything reads it."""
        self.results.append(self._zeros(shape, dtype))
        return self.results[-1]

    def temporary(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Room for a value that one stage writes and one other reads. Within a kernel it costs nothing."""
        self.temporaries.append(self._zeros(shape, dtype))
        return self.temporaries[-1]

    def clear(self, ids: Tensor, when: str) -> None:
        """Gives the buffers of this moment their first values, in these rows."""
        for name, fill in self._fills[when].items():
            self.state[name].index_fill_(0, ids, fill)

    def fitting(self, saved: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Those of `saved` that belong here: of a buffer's name and shape, or made on demand since."""

        def fits(name: str, values: Tensor) -> bool:
            if name in self.state:
                return values.shape == self.state[name].shape
            family, slash, _ = name.partition("/")
            return len(values) == self._num_envs and not (slash and family in _DECLARED_UNDER)

        return {name: values for name, values in saved.items() if fits(name, values)}

    def check_fit(self, saved: Mapping[str, Tensor]) -> None:
        """That `saved` is this task's state. Either may have buffers that were made on demand since."""
        needed = saved.keys() | (self.state.keys() - self.on_demand_names())
        if misfits := needed - self.fitting(saved).keys():
            raise ValueError(f"the snapshot is of another task or num_envs: they differ in {min(misfits)}")

    def load(self, saved: Mapping[str, Tensor]) -> None:
        """Takes on the state in `saved`. A buffer that it lacks was not yet in use, and so is zero."""
        for name, values in saved.items():
            self.on_demand(name, values.shape[1:], values.dtype).copy_(values)
        for name in self.state.keys() - saved.keys():
            self.state[name].zero_()

    def _zeros(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        # An ordinary tensor even if made during inference, so that it can be changed afterwards.
        with torch.inference_mode(False):
            return torch.zeros((self._num_envs, *shape), dtype=dtype, device=self._device)
