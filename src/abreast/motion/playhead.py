"""Where in a reference each environment is, and where its episodes start."""

from dataclasses import dataclass

import torch
from torch import Tensor

from abreast.motion.reference import Reference
from abreast.terms.buffers import Buffer
from abreast.terms.commands import Command
from abreast.terms.context import Context
from abreast.terms.random import Draw
from abreast.terms.rotations import quat_multiply, turn_about_vertical
from abreast.terms.stateful import State, Stateful, state_of

CLIP = "clip"
"""The name of the command that says which clip to play, where there are several."""


@dataclass(frozen=True, eq=False)
class Playhead(Stateful):
    """A term whose value is the reference's row for this step. A task takes `start` and `commands` from it.

    A clip is turned to face as the robot does when it begins. In training, episodes begin anywhere, and
    more often where they have failed. Otherwise they begin with a clip's first frame, or at their `cue`.

    Args:
        retries: How often, in training, an episode that fails is followed by one at the same passage.
        run_up: The most seconds before the failure at which that one starts.
        longest_practice: The seconds after which an episode of training is cut short.
    """

    reference: Reference
    retries: float = 0.6
    run_up: float = 1.5
    longest_practice: float = 10.0

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """Some outlast an episode, for `start` to see how that went."""
        count = Buffer(when="start", dtype=torch.long)
        return {
            "clip": Buffer(reset=_commanded_clip, dtype=torch.long),
            "frame": count,
            "steps": count,
            "started_clip": count,
            "cued_clip": Buffer(reset=-1, when="start", dtype=torch.long),
            "cued_frame": count,
            "turn": Buffer(4, reset=self._turn_at_start),
        }

    def update(self, env: Context, state: State) -> None:
        """Goes to the next frame, or to the first of another clip if the command has changed."""
        clip = _commanded_clip(env).clamp(0, len(self.reference.names) - 1)
        is_new = clip != state.clip
        state.frame = torch.where(is_new, 0, torch.minimum(state.frame + 1, self.reference.last_frame[clip]))
        state.steps += 1
        state.clip = clip
        if len(self.reference.names) > 1:
            state.turn = torch.where(is_new[:, None], self._turn_to_robot(env, clip, state.frame), state.turn)

    def value(self, env: Context, state: State) -> Tensor:
        """Each environment's row."""
        return self.ahead(env, 0, state)

    def ahead(self, env: Context, frames: int, state: State | None = None) -> Tensor:
        """The row that each environment will be at so many steps from now."""
        state = state or state_of(self, env)
        return self.reference.row(state.clip.clamp(0, len(self.reference.names) - 1), state.frame + frames)

    def base_quat(self, env: Context) -> Tensor:
        """The orientation that the base should have now, in the world."""
        return quat_multiply(state_of(self, env).turn, self.reference.base_quat[self(env)])

    def place(self, env: Context) -> tuple[Tensor, Tensor]:
        """Each environment's clip, and its frame in that."""
        state = state_of(self, env)
        return state.clip, state.frame

    def has_ended(self, env: Context) -> Tensor:
        """Whether the clip is at its last frame."""
        clip, frame = self.place(env)
        return frame >= self.reference.last_frame[clip]

    def has_practised(self, env: Context) -> Tensor:
        """Whether an episode of training has lasted long enough."""
        return (state_of(self, env).steps * env.dt >= self.longest_practice) & (env.is_training > 0)

    def commands(self) -> dict[str, Command]:
        """For `Task.commands`. It becomes the controller's input "clip", unless there is only one."""
        return {CLIP: Command(self._started_clip, input=CLIP)} if len(self.reference.names) > 1 else {}

    def cue(self, env: Context, clips: Tensor | int, frames: Tensor | int = 0) -> None:
        """Outside training, episodes start there from the next reset on, until a reset has a seed.

        A clip of -1 leaves the choice to the task again.
        """
        state = state_of(self, env)
        state.cued_clip, state.cued_frame = clips, frames

    def start(self, env: Context, draw: Draw) -> tuple[Tensor, Tensor]:
        """For `Task.start`: chooses a frame, and gives its `qpos` and `qvel`."""
        reference, state, ids = self.reference, state_of(self, env), draw.ids
        is_cued = state.cued_clip[ids] >= 0
        shown_clip = torch.where(is_cued, state.cued_clip[ids], ids % len(reference.names))
        practice_clip, practice_frame = self._practice(env, state, draw)
        is_training = env.is_training[ids] > 0
        clip = torch.where(is_training, practice_clip, shown_clip)
        frame = torch.where(is_training, practice_frame, state.cued_frame[ids])
        frame = torch.minimum(frame, reference.last_frame[clip] - 1)
        state.started_clip[ids], state.frame[ids], state.steps[ids] = clip, frame, 0
        row = reference.row(clip, frame)
        return reference.qpos(row), reference.qvel[row]

    def _practice(self, env: Context, state: State, draw: Draw) -> tuple[Tensor, Tensor]:
        """A clip and a frame. Each environment goes by its own last failure, so none depends on another."""
        reference, ids = self.reference, draw.ids
        clip, frame, steps = state.started_clip[ids], state.frame[ids], state.steps[ids]
        has_failed = (
            (steps > 0) & (steps * env.dt < self.longest_practice) & (frame < reference.last_frame[clip])
        )
        chance, run_up, beginning = draw.uniforms(3).unbind(1)
        retries = has_failed & (chance < self.retries)
        before_failure = (frame - (run_up * self.run_up / env.dt).long()).clamp(min=0)

        row = draw.integers(0, len(reference.clip_of_row) - 1)
        any_clip = reference.clip_of_row[row]
        # Every performance begins with the first frame, which an even draw would hardly ever practise.
        any_frame = torch.where(beginning < 0.1, 0, row - reference.first_row[any_clip])
        return torch.where(retries, clip, any_clip), torch.where(retries, before_failure, any_frame)

    def _started_clip(self, env: Context, draw: Draw) -> Tensor:
        return state_of(self, env).started_clip[draw.ids, None].float()

    def _turn_at_start(self, env: Context) -> Tensor:
        # This is asked for its shape too, before there is a state.
        own = env.term_states.get(id(self))
        clip = _commanded_clip(env).clamp(0, len(self.reference.names) - 1)
        return self._turn_to_robot(env, clip, own.state.frame if own else torch.zeros_like(clip))

    def _turn_to_robot(self, env: Context, clip: Tensor, frame: Tensor) -> Tensor:
        wanted = self.reference.base_quat[self.reference.row(clip, frame)]
        return turn_about_vertical(wanted, env.sim.qpos[:, env.base.quat])


def _commanded_clip(env: Context) -> Tensor:
    return env.commands[CLIP][:, 0].round().long() if CLIP in env.commands else torch.zeros_like(env.age)


def playhead_of(env: Context) -> Playhead | None:
    """The one that an environment's task follows, if any."""
    return next((own.term for own in env.term_states.values() if isinstance(own.term, Playhead)), None)
