"""A control step as the robot takes it: from its readings and the last step's state, to targets.

It is the environment's own step, less the physics, run once under a `Transcriber`. Whatever that finds it
cannot know becomes an input, and then the step is traced again.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from abreast.env import Env, Observation, Task
from abreast.env.readings import Reading
from abreast.fuse import UntraceableError
from abreast.fuse.interception import following
from abreast.policy.as_onnx import add_policy
from abreast.policy.controller.sensing import Senses
from abreast.policy.controller.transcriber import Transcriber
from abreast.policy.graph import Graph
from abreast.policy.network import Policy
from abreast.terms.buffers import ON_DEMAND
from abreast.terms.random import Distribution
from abreast.terms.stateful import TermState

_OWN_BUFFERS = ("age", "total_steps", "action", "actions", "commands", "obs", "observations", "terms")
"""The families of buffers that a controller can keep up by itself."""
_RESERVED = ("quat", "gyro", "joint_pos", "joint_vel", "state", "next_state", "target", "actions")
_WORD = 2**20
"""A count is kept as two floats, since one would stop counting after four days at 50 Hz."""


def as_deployed(task: Task) -> Task:
    """A task without the noise, biases and delays that only stand in for those of the hardware."""
    exact = {"noise": None, "bias": None, "delay": 0}
    actor = {
        name: dataclasses.replace(term, **exact) if isinstance(term, Observation) else term  # type: ignore[arg-type]
        for name, term in task.observations["actor"].items()
    }
    return dataclasses.replace(
        task,
        observations={"actor": actor},
        action=dataclasses.replace(task.action, **exact),  # type: ignore[arg-type]
        motors=task.motors and dataclasses.replace(task.motors, encoder_offset=None),
        mirror=None,
    )


class Input(NamedTuple):
    """One of the controller's inputs, other than its state."""

    read: Callable[[], Tensor]
    """Gives its value from the simulation."""
    reason: str = ""
    """Why the controller cannot work it out, unless it is a command or one of the standard readings."""


class _Median(NamedTuple):
    """A controller has no random numbers, so a buffer that is drawn starts in the middle of its range."""

    distribution: Distribution

    def quantile(self, share: Tensor) -> Tensor:
        return self.distribution.quantile(torch.full_like(share, 0.5))


class ControlStep:
    """Traces the step of an `Env` that has one row and an `as_deployed` task, and leaves that to be reset.

    `graph` then gives "target", "next_state" and "actions" from "state" and the `inputs`.
    """

    graph: Graph
    state_size: int

    def __init__(self, env: Env, policy: Policy, to_target: Callable[[Tensor], Tensor]) -> None:
        self._env = env
        self._policy = policy
        self._to_target = to_target
        self._senses = Senses(env)
        self._memory = torch.zeros(1, policy.memory_size)
        for own in env.term_states.values():
            drawn = {name: x for name, x in own.declared.items() if x.is_drawn}
            own.declared |= {
                name: dataclasses.replace(x, reset=_Median(x.reset)) for name, x in drawn.items()
            }

        self._commands = {
            name: command.input or (f"command_{name}" if len(env.commands) > 1 else "command")
            for name, command in env.task.commands.items()
        }
        self.inputs = {name: Input(functools.partial(self._sensed, name)) for name in self._senses.read()}
        self.inputs |= {own: Input(env.commands[name].clone) for name, own in self._commands.items()}
        self._term_inputs: dict[str, str] = {}
        """By a reading's name, that of the input which takes its place."""
        self._raw_inputs: dict[str, Tensor] = {}
        """The `Sim`'s outputs that are inputs, for a `to_ctrl` that needs more than the robot senses."""
        self._unknown = self._foreign_buffers()
        """The buffers that the controller cannot keep up, and why."""
        with torch.no_grad():
            while not self._trace():
                pass

    def _trace(self) -> bool:
        """Gives whether that went through without finding more that is unknown."""
        env = self._env
        found_before = len(self.inputs) + len(self._unknown)
        self._transcriber = transcriber = Transcriber()
        self._given = {
            name: transcriber.bind(x.read().float().clone(), name) for name, x in self.inputs.items()
        }
        own = {name: values for name, values in env.buffers.state.items() if name not in self._unknown}
        own |= {"actions/memory": self._memory} if self._policy.memory_size else {}
        self._take_readings()

        # A graph has no branches, so it works out both a first step and a later one, and then chooses.
        self._begin_episode()
        with following(transcriber):
            first = {name: values.clone() for name, values in own.items()}
        self._load_state(own)
        written = _written(own, self._go_on)
        with following(transcriber):
            # The state's first value, "state/", is zero at the start and one ever after.
            has_begun = transcriber.bind(torch.ones(1, 1), "state/")[0, 0] > 0
            for name, values in own.items():
                values.copy_(torch.where(has_begun, values, first[name]))
        written |= _written(own, self._act)

        for name, values in own.items():
            if name in env.buffers.on_demand_names() and name not in written:
                self._unknown[name] = f"it reads the buffer {name!r}, which other parts of the task write"
            elif (reason := transcriber.why_unknown(values)) and not name.startswith(("obs", "action")):
                self._unknown[name] = reason
        if len(self.inputs) + len(self._unknown) > found_before:
            return False
        if reason := transcriber.why_unknown(env.ctrl):
            if self._raw_inputs:
                raise ValueError(f"the action cannot be part of a controller, since {reason}")
            self._add_raw_inputs()
            return False
        self._finish(own)
        return True

    def _take_readings(self) -> None:
        env = self._env
        transcriber = self._transcriber
        for values in [*env.sim.outputs(), *env.buffers.results]:
            transcriber.forget(values, "it reads what the IMU and the encoders do not tell")
        for name, reason in self._unknown.items():
            transcriber.forget(env.buffers.state[name], reason)
        with following(transcriber):
            for name, values in self._raw_inputs.items():
                values.copy_(self._given[name])
            self._senses.write(self._given)
            env.is_training.zero_()
            if env.motors is not None:
                env.motors.encoder_offset.zero_()  # A real encoder's reading has its own in it.

    def _begin_episode(self) -> None:
        env = self._env
        ids = env.every_row
        with following(self._transcriber):
            for moment in ("reset", "start", ON_DEMAND):
                env.buffers.clear(ids, moment)
            env.total_steps[:] = env.steps_before
            self._memory.zero_()
        self._take_readings()
        self._take_commands()

        def restart(state: TermState) -> None:
            state.draw(env.draw(ids), seeding=True)
            state.fill(ids, seeding=True)
            for stage in state.stages:
                stage.run(ids)

        for state in env.term_states.values():
            self._attempt(functools.partial(restart, state), vars(state.state).values())
        self._read_terms()
        with following(self._transcriber):
            env.observer.restart(ids)

    def _go_on(self) -> None:
        """As in the environment, stateful terms move on under the last step's commands."""
        env = self._env
        with following(self._transcriber):
            env.age += 1
            env.total_steps += 1
        for state in env.term_states.values():
            self._attempt(state.update, vars(state.state).values())
        self._take_commands()
        self._read_terms()
        with following(self._transcriber):
            env.observer.advance(torch.ones(1, dtype=torch.bool))

    def _act(self) -> None:
        env = self._env
        controls = env.parts.controls
        transcriber = self._transcriber
        given = env.observer.latest["actor"], self._memory
        names = add_policy(transcriber.graph, self._policy, *map(transcriber.name_of, given))
        results: Any = self._policy.act(*given)
        for target, values, name in zip((controls.given, self._memory), results, names, strict=True):
            result = transcriber.bind(values.clone(), name)
            with following(transcriber):
                target.copy_(result)
        self._attempt(functools.partial(controls.apply, env.every_row), [env.ctrl])

    def _take_commands(self) -> None:
        with following(self._transcriber):
            for name, own in self._commands.items():
                self._env.commands[name].copy_(self._given[own])

    def _read_terms(self) -> None:
        env = self._env
        for reading in env.observer.readings:
            if reading.name in self._term_inputs:
                self._transcriber.bind(reading.values, self._term_inputs[reading.name])
                continue
            self._attempt(functools.partial(reading.stage.run, env.every_row), [reading.values])
            if reason := self._transcriber.why_unknown(reading.values):
                name = self._free_name(reading.name.removeprefix("observations.actor."))
                self._term_inputs[reading.name] = name
                self.inputs[name] = Input(functools.partial(_value_of, reading, env), reason)

    def _attempt(self, work: Callable[[], object], outputs: Iterable[Tensor]) -> None:
        """What cannot be followed leaves its outputs unknown."""
        try:
            with following(self._transcriber):
                work()
        except UntraceableError as obstacle:
            for values in outputs:
                self._transcriber.forget(values, str(obstacle))

    def _add_raw_inputs(self) -> None:
        sim = self._env.sim
        task = self._env.task
        outputs = {"qpos": sim.qpos, "qvel": sim.qvel}
        outputs |= {name: sim.sensor(name) for name in task.sensors if isinstance(name, str)}
        outputs |= {
            f"{body}_{part}": x for body in task.bodies for part, x in sim.body(body)._asdict().items()
        }
        for name, values in outputs.items():
            self._raw_inputs[own := self._free_name(name)] = values
            self.inputs[own] = Input(values.clone, "the task's to_ctrl reads it")
        self._unknown = self._foreign_buffers()

    def _load_state(self, buffers: dict[str, Tensor]) -> None:
        with following(self._transcriber):
            for name, values in buffers.items():
                stored = self._transcriber.bind(_stored(values).clone(), f"state/{name}")
                values.copy_(_restored(stored, values))

    def _finish(self, buffers: dict[str, Tensor]) -> None:
        """Lays the buffers that the targets depend on side by side, as the state."""
        env = self._env
        transcriber = self._transcriber
        self.graph = graph = transcriber.graph
        with following(transcriber):
            outputs = {"target": self._to_target(env.ctrl), "actions": env.parts.controls.given}
            stored = {"state/": torch.ones(1, 1)} | {
                f"state/{name}": _stored(x) for name, x in buffers.items()
            }
        for name, values in outputs.items():
            graph.node("Identity", transcriber.name_of(values), output=name)
        next_values = {name: transcriber.name_of(values) for name, values in stored.items()}

        kept = {"state/"}
        while True:  # A buffer that is kept needs all those that go into its next value.
            needed = graph.needed_for([*outputs, *(next_values[name] for name in kept)]) & stored.keys()
            if needed <= kept:
                break
            kept |= needed
        order = [name for name in stored if name in kept]
        graph.node("Concat", *(next_values[name] for name in order), output="next_state", axis=1)
        self.state_size = 0
        for name in order:
            columns = self.state_size + np.arange(stored[name].shape[1])
            graph.node("Gather", "state", graph.constant(columns, dtype=np.int64), output=name, axis=1)
            graph.nodes.insert(0, graph.nodes.pop())  # ONNX wants a node before those that read it.
            self.state_size += len(columns)
        needed = graph.needed_for([*outputs, "next_state"])
        self.inputs = {name: own for name, own in self.inputs.items() if name in needed}

    def _foreign_buffers(self) -> dict[str, str]:
        buffers = self._env.buffers
        return {
            name: "it draws random numbers" if name == "streams" else f"it reads the simulation's {name}"
            for name in buffers.state
            if name.partition("/")[0] not in _OWN_BUFFERS and name not in buffers.on_demand_names()
        }

    def _sensed(self, name: str) -> Tensor:
        return self._senses.read()[name]

    def _free_name(self, name: str) -> str:
        """The graph's own values are named x1, x2 and so on, and its constants likewise."""
        while (
            name in self.inputs
            or name in _RESERVED
            or re.fullmatch(r"(x|constant)\d+|(state|policy)/.*", name)
        ):
            name = f"given_{name}"
        return name


def _value_of(reading: Reading, env: Env) -> Tensor:
    reading.stage.run(env.every_row)
    return reading.values.clone()


def _written(buffers: dict[str, Tensor], work: Callable[[], None]) -> set[str]:
    """The buffers that some work writes to."""
    versions = {name: values._version for name, values in buffers.items()}
    work()
    return {name for name, values in buffers.items() if values._version != versions[name]}


def _stored(values: Tensor) -> Tensor:
    """A buffer as one row of floats."""
    row = values.reshape(1, -1)
    if row.is_floating_point() or row.dtype == torch.bool:
        return row.float()
    return torch.cat([row // _WORD, row % _WORD], 1).float()


def _restored(stored: Tensor, like: Tensor) -> Tensor:
    if not (like.is_floating_point() or like.dtype == torch.bool):
        high, low = stored.long().chunk(2, 1)
        stored = high * _WORD + low
    return stored.reshape(like.shape)
