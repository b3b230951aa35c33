"""Terms that remember something from step to step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import SimpleNamespace

from torch import Tensor

from abreast.fuse import Stage
from abreast.terms.buffers import Buffer
from abreast.terms.context import Context
from abreast.terms.random import Draw


class State(SimpleNamespace):
    """A stateful term's buffers in one environment, as attributes. Assigning to one writes into it."""

    def __setattr__(self, name: str, values: Tensor | float) -> None:
        if name not in vars(self):
            raise AttributeError(f"{name!r} is not one of the term's buffers: {', '.join(vars(self))}")
        if values is (buffer := getattr(self, name)):  # After `+=`, it is.
            return
        try:
            buffer[:] = values
        except RuntimeError:
            if not isinstance(values, Tensor) or values.shape == buffer.shape:
                raise
            raise ValueError(
                f"state.{name} has shape {tuple(buffer.shape)}, and cannot take {tuple(values.shape)}: "
                "a Buffer declares the shape of one environment's values, as in Buffer(12)"
            ) from None


class Stateful(ABC):
    """A term with a memory. Use an instance wherever a term goes, or call it from another term.

        class Impact(Stateful):
            def buffers(self, env):
                return {"velocity": Buffer(reset=terms.base_lin_vel), "change": Buffer()}

            def update(self, env, state):
                state.change = (terms.base_lin_vel(env) - state.velocity).norm(dim=1)
                state.velocity = terms.base_lin_vel(env)

            def value(self, env, state):
                return state.change

    The environment owns the buffers, so resets, seeds, snapshots and compiling need no more code, and one
    instance can serve several environments. Keep only settings on `self`.
    """

    @abstractmethod
    def buffers(self, env: Context) -> Mapping[str, Buffer]:
        """What it remembers, by name. This is asked once, as the environment is built."""

    @abstractmethod
    def update(self, env: Context, state: State) -> None:
        """Moves `state` on, in every row. It is called once a step, after the physics and before rewards."""

    @abstractmethod
    def value(self, env: Context, state: State) -> Tensor:
        """The term's value. Like any term, it may be called often, and should change nothing."""

    def stages(self, env: Context, state: State) -> list[Stage]:
        """For a term with a kernel of its own: what follows each `update` and each reset. Asked once."""
        return []

    def __call__(self, env: Context) -> Tensor:
        """The term's value in this environment."""
        return self.value(env, state_of(self, env))


class TermState:
    """One stateful term in one environment. Snapshots name a buffer `prefix/name`, or a lone one `prefix`."""

    def __init__(self, term: Stateful, env: Context, prefix: str) -> None:
        self.term = term
        self.prefix = prefix
        self._env = env
        self.declared = dict(term.buffers(env))
        self.state = State(**{name: self._allocate(name, buffer) for name, buffer in self.declared.items()})
        self.stages = term.stages(env, self.state)

    def update(self) -> None:
        """One step passes."""
        self.term.update(self._env, self.state)

    def value(self) -> Tensor:
        """The term's value now."""
        return self.term.value(self._env, self.state)

    def draw(self, draw: Draw, seeding: bool) -> None:
        """Starts over the buffers that are drawn at random. `Buffers.clear` sets those that are numbers."""
        for values, buffer in self._starting_over(seeding):
            if buffer.is_drawn:
                values[draw.ids] = draw(buffer.reset, *values.shape[1:]).to(values.dtype)  # type: ignore[arg-type]

    def fill(self, ids: Tensor, seeding: bool) -> None:
        """Starts over the buffers that take a term's value."""
        for values, buffer in self._starting_over(seeding):
            if callable(buffer.reset) and not buffer.is_drawn:
                values[ids] = buffer.reset(self._env)[ids].to(values.dtype)

    def _starting_over(self, seeding: bool) -> list[tuple[Tensor, Buffer]]:
        declared = self.declared.items()
        return [(getattr(self.state, name), x) for name, x in declared if seeding or x.when == "reset"]

    def _allocate(self, name: str, buffer: Buffer) -> Tensor:
        if not isinstance(buffer, Buffer):
            raise TypeError(f"{type(self.term).__name__}.buffers must give a Buffer for {name!r}")
        shape = (buffer.shape,) if isinstance(buffer.shape, int) else buffer.shape
        if callable(buffer.reset) and not buffer.is_drawn:
            example = buffer.reset(self._env)
            self._env.checked(f"the reset of buffer {name!r}", example, columns=True)
            shape = example.shape[1:] if shape is None else shape
        return self._env.buffers.declare(
            f"{self.prefix}/{name}" if len(self.declared) > 1 else self.prefix,
            *(shape or ()),
            dtype=buffer.dtype,
            fill=buffer.reset if isinstance(buffer.reset, int | float) else 0,
            when=buffer.when,
        )


def state_of(term: Stateful, env: Context) -> State:
    """A term's buffers in an environment."""
    if id(term) not in env.term_states:
        _discover(term, env)
    return env.term_states[id(term)].state


def _discover(term: Stateful, env: Context) -> None:
    """Gives a term its state, as it is first called while the environment is built."""
    kind = type(term).__name__
    if (owner := env.being_declared) is None:
        raise ValueError(
            f"this {kind} has no state, since no term of the task called it as the environment was built: "
            "make it once, outside the function that calls it"
        )
    prefix = f"terms/{owner}/{kind}"
    twins = sum(known.prefix.rstrip("'") == prefix for known in env.term_states.values())
    with env.declaring(f"{owner}/{kind}"):
        own = env.term_states[id(term)] = TermState(term, env, prefix + "'" * twins)
        # A trial finds the stateful terms that this one reads. It goes after them, so that they update first.
        own.update()
        own.value()
    env.term_states[id(term)] = env.term_states.pop(id(term))
