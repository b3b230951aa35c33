"""What a step does, in order: before the physics, after the physics, and a reset where an episode is over.

Each phase is a list of stages. A stage is a function of row numbers that reads and writes only the
environment's buffers and the `Sim`'s outputs, so a row of them can be compiled into one kernel.
"""

import functools

import torch
from torch import Tensor

from abreast import fuse
from abreast.env.actions import Controls
from abreast.env.dumps import Dumps, Recorder
from abreast.env.endings import Endings
from abreast.env.guard import Guard
from abreast.env.observations import Observer
from abreast.env.parameters import Parameters
from abreast.env.schedule import Schedule, on_engine
from abreast.env.scores import Scores
from abreast.env.starts import Starts
from abreast.env.task import Task
from abreast.fuse import Stage
from abreast.terms.commands import Command
from abreast.terms.contacts import ContactClock, ContactTimes
from abreast.terms.context import Context
from abreast.terms.curricula import Level
from abreast.terms.events import Event
from abreast.terms.motors import Drives
from abreast.terms.random import Draw
from abreast.terms.stateful import TermState
from abreast.terms.substeps import OverSubsteps


class Lifecycle:
    """A task's parts in one environment, and the stages that they make up."""

    def __init__(self, env: Context, task: Task, dumps: Dumps | None) -> None:
        """Parts are built before the terms that may read them."""
        self._env = env
        self._task = task
        env.scores = self.scores = Scores(env, task)
        self._judged = env.buffers.result(dtype=torch.bool)
        """Where an episode has just ended other than by diverging, so that the curricula move."""
        self._levels = {
            name: TermState(Level(curriculum, self._judged), env, f"levels/{name}")
            for name, curriculum in task.curricula.items()
        }
        env.levels.update({name: level.value() for name, level in self._levels.items()})
        self._clocks = {
            name: TermState(ContactClock(sensors), env, f"contacts/{name}")
            for name, sensors in task.contacts.items()
        }
        env.contacts.update({name: ContactTimes(x.value(), env.dt) for name, x in self._clocks.items()})

        self._schedule = Schedule(env)
        self._new_goals = [self._add_command(name, command) for name, command in task.commands.items()]
        parameters = Parameters(env, task)
        for name, term in task.randomise.items():
            if isinstance(term, Event):
                self._schedule.add_event(name, term)
            elif term.when not in ("start", "reset"):
                vary = functools.partial(parameters.vary, name)
                self._schedule.add("randomise", name, vary, term.when, parameters.uses)
        self._starts = Starts(env, task.start, parameters)

        self.engine_calls = 1 if task.motors is None else task.substeps
        """How many a step makes. Motors need the engine to take its substeps one by one."""
        self.substeps_a_call = task.substeps // self.engine_calls
        self.engine_ctrl = env.ctrl
        if task.motors is not None:
            env.motors = Drives(env, task.motors, task.substeps)
            self.engine_ctrl = env.motors.ctrl
            gathered = [sensor for sensor in task.every_sensor() if isinstance(sensor, tuple)]
            self._sensors = OverSubsteps(env, gathered, task.substeps)

        recorder = None
        if dumps is not None:
            recorder = Recorder(env, dumps, self.scores.lengths, self.substeps_a_call, self.engine_calls)
        env.guard = self.guard = Guard(env, recorder)
        env.observer = self.observer = Observer(env, task.observations)
        self.scores.add_terms()
        self.endings = Endings(env, task.terminations, task.truncations)
        self.controls = Controls(env, task.action)
        self._distributions = [(entry.spec.noise, entry.spec.bias) for entry in self.observer.entries]

    def before_physics(self) -> list[Stage]:
        """From the actions to `env.ctrl`."""
        action = self._task.action
        stages = [Stage("action", self.controls.apply, uses=[action.noise, action.to_ctrl])]
        if self._task.motors is not None:
            stages += [Stage("the motors", self._env.motors.send), Stage("the sensors", self._sensors.begin)]
        return stages

    def before_substep(self) -> list[Stage]:
        """From `env.ctrl` to `engine_ctrl`, if the task has motors."""
        if (motors := self._task.motors) is None:
            return []
        return [
            Stage("the sensors", self._sensors.gather),
            Stage("motors", self._env.motors.drive, uses=[motors.torque, motors.noise]),
        ]

    def physics(self) -> list[Stage]:
        """One call of the engine: from `engine_ctrl` to the new state."""
        env = self._env

        def step(_: Tensor) -> None:
            if env.sim.inline and fuse.active():
                env.sim.inline.step(self.engine_ctrl)
            else:
                env.sim.step(self.engine_ctrl, self.substeps_a_call)

        return [on_engine(env, Stage("the physics", step), self.substeps_a_call)]

    def after_physics(self) -> list[Stage]:
        """From the new state to rewards, endings and observations."""
        stateful = self._env.term_states.values()
        return [
            Stage("the count of steps", self._count_step),
            *([] if self._task.motors is None else [Stage("the sensors", self._sensors.finish)]),
            *(_update(f"contacts.{name}", clock) for name, clock in self._clocks.items()),
            *(stage for own in stateful for stage in (_update(_name(own), own), *own.stages)),
            *(reading.stage for reading in self.endings.readings),
            Stage("the endings", self.endings.gather),
            *(reading.stage for reading in self.scores.readings),
            # Rewards are for the old command, and the observation shows the new one.
            Stage("the timers", self._tick),
            *self._schedule.when_due,
            *(reading.stage for reading in self.observer.readings),
            Stage("the observations' noise and history", self._conclude, self._distributions),
            Stage("success", self._ask_success, [self._task.success], idle_unless=self.endings.finished),
            *(_update(f"curricula.{name}", level, self._judged) for name, level in self._levels.items()),
        ]

    def reset(self, seeding: list[Stage] | None = None) -> list[Stage]:
        """New episodes. With the stages that seed them, all that outlasts an episode starts over too."""
        is_seeded = seeding is not None
        motors = self._task.motors
        stateful = self._env.term_states.values()
        return [
            *self._schedule.unfinished,
            *(seeding or []),
            *self._starts.stages(is_seeded),
            *self._new_goals,
            Stage("action.bias", self._restart_action_and_timers, [self._task.action.bias]),
            *([] if motors is None else [Stage("the motors' draws", self._env.motors.restart, [motors])]),
            *(self._schedule.at["start"] if is_seeded else []),
            *self._schedule.at["reset"],
            *(stage for own in stateful for stage in (_restart(self._env, own, is_seeded), *own.stages)),
            *(reading.stage for reading in self.observer.readings),
            Stage("the observations' noise and history", self.observer.restart, self._distributions),
        ]

    def _add_command(self, name: str, command: Command) -> Stage:
        env, sample = self._env, command.sample
        with env.declaring(f"commands.{name}"):
            example = sample(env, env.draw())
        env.checked(f"command {name!r}", example, columns=True)
        shape = example.shape[1:]
        env.commands[name] = env.buffers.declare(
            f"commands/{name}", *shape, dtype=example.dtype, when="start"
        )

        def draw_goal(draw: Draw) -> None:
            goals = sample(env, draw)
            if len(draw.ids) < env.num_envs and goals.shape == example.shape:
                raise ValueError(f"commands.{name} must give len(draw.ids) rows, not env.num_envs")
            env.commands[name][draw.ids] = goals

        uses = [sample, env.commands]
        if command.every is not None:
            self._schedule.add("commands", name, draw_goal, command.every, uses)
        return Stage(f"commands.{name}", lambda ids: draw_goal(env.draw(ids)), uses)

    def _count_step(self, _: Tensor) -> None:
        running = self.endings.running
        self._env.age.add_(running)
        self._env.total_steps.add_(running)

    def _tick(self, _: Tensor) -> None:
        self._schedule.tick(self.endings.running & ~self.endings.reasons.any(1) & ~self._env.sim.diverged)

    def _conclude(self, _: Tensor) -> None:
        """A row that has gone bad ends, with no reward and its last good observation."""
        running = self.endings.running
        scores = self.scores.table()
        observations = [reading.values for reading in self.observer.readings]
        self.guard.check(running, [self.controls.given, scores, *observations])
        healthy = running & ~self.guard.diverged
        self.scores.add(torch.where(healthy[:, None], scores, 0.0), running)
        self.observer.advance(healthy)
        self.endings.end(self.guard.diverged)
        self._judged.copy_(self.endings.finished & healthy)

    def _ask_success(self, _: Tensor) -> None:
        self.scores.ask_success(self.endings.finished)

    def _restart_action_and_timers(self, ids: Tensor) -> None:
        draw = self._env.draw(ids)
        self.controls.channel.restart(draw)
        self._schedule.restart_timers(draw)


def _name(state: TermState) -> str:
    owner = state.prefix.split("/")[1]
    return f"the {type(state.term).__name__} of {owner}"


def _update(name: str, state: TermState, idle_unless: Tensor | None = None) -> Stage:
    return Stage(name, lambda _: state.update(), [state.term.update], idle_unless=idle_unless)


def _restart(env: Context, state: TermState, is_seeded: bool) -> Stage:
    def restart(ids: Tensor) -> None:
        state.draw(env.draw(ids), is_seeded)
        state.fill(ids, is_seeded)

    return Stage(_name(state), restart, [buffer.reset for buffer in state.declared.values()])
