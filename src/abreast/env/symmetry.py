"""A whole task in its mirror, and a warning where the task is not as symmetric as it says."""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import mujoco
import numpy as np
from mujoco import mjtJoint, mjtObj
from torch import Tensor

from abreast.env.observations import Entry
from abreast.env.task import Action
from abreast.scene import describe
from abreast.terms.context import Context
from abreast.terms.mirror import Mirror, Reflection, Rule, Shuffle, actuators

_ACTUATOR_FIELDS = ("gear", "gainprm", "biasprm")


class Symmetry(Reflection):
    """`env.mirror`. Like `qpos` and `qvel`, `actions` and `observations` give the image of their argument.

    A rule may be missing for as long as nothing asks for the image that needs it.
    """

    def __init__(self, env: Context, mirror: Mirror, action: Action, entries: Sequence[Entry]) -> None:
        super().__init__(env.sim.model, mirror)
        rule = action.mirror or (None if action.to_ctrl else actuators)
        self._actions: Shuffle | None = None
        uneven = list(self._uneven_joints(env))
        if rule is not None:
            self._actions = self._shuffle("the action", rule, env.num_actions)
            uneven += _uneven_scale("the action", self._actions, action.scale)
        if rule is actuators and action.to_ctrl is None:
            uneven += self._uneven_actuators(env)

        groups: dict[str, list[Shuffle]] = {}
        self._without_rule: dict[str, str] = {}
        """By group, the first observation that has none."""
        for entry in entries:
            what = f"observation {entry.name!r}"
            if entry.spec.mirror is None:
                self._without_rule.setdefault(entry.group, what)
                continue
            shuffle = self._shuffle(what, entry.spec.mirror, entry.size)
            uneven += _uneven_scale(what, shuffle, entry.spec.scale)
            groups.setdefault(entry.group, []).extend([shuffle] * entry.spec.history)
        self._groups = {group: Shuffle.join(parts) for group, parts in groups.items()}
        self.is_exact = not (uneven or self._without_rule or rule is None)
        """Whether the robot is its own image, and every observation and the action have a rule."""
        if uneven:
            more = f", and {len(uneven) - 3} more" * (len(uneven) > 3)
            warnings.warn(
                f"The task's mirror is not exact, so --symmetry would teach the policy something false. "
                f"These differ from their image: {', '.join(uneven[:3])}{more}",
                stacklevel=1,
            )

    @property
    def actions(self) -> Shuffle:
        """A function from actions to their image."""
        if self._actions is None:
            raise _no_rule("the action")
        return self._actions

    def require_rules(self) -> None:
        """Raises now what `actions` or `observations` would raise for a missing rule."""
        if self._actions is None or self._without_rule:
            raise _no_rule(next(iter(self._without_rule.values()), "the action"))

    def observations(self, obs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The image of each group."""
        for group, what in self._without_rule.items():
            if group in obs:
                raise _no_rule(what)
        return {group: self._groups[group](values) for group, values in obs.items()}

    def _shuffle(self, what: str, rule: Rule, size: int) -> Shuffle:
        shuffle = rule(self, size)
        if len(shuffle.signs) != size:
            raise ValueError(f"{what} has {size} values, but its mirror rule is for {len(shuffle.signs)}")
        return shuffle

    def _uneven_joints(self, env: Context) -> Iterator[str]:
        """Angles and actions count from the keyframe, so it has to be its own image."""
        model = env.sim.model
        poses = {"keyframe position": env.default_qpos.cpu().numpy(), "ref": model.qpos0}
        for joint, twin in enumerate(self.joint_twins):
            kind = mjtJoint(model.jnt_type[joint])
            if twin < joint or kind == mjtJoint.mjJNT_FREE:
                continue
            what = describe(model, mjtObj.mjOBJ_JOINT, joint)
            own = model.jnt_qposadr[joint] + np.arange(len(model.joint(joint).qpos0))
            for name, qpos in poses.items():
                if _differ(qpos[own], qpos[self.qpos.sources[own]] * self.qpos.signs[own]):
                    yield f"the {name} of {what}"
            ranges = model.jnt_range[[joint, twin]] * model.jnt_limited[[joint, twin], None]
            if _differ(ranges[0], np.sort(ranges[1] * self.qpos.signs[own[0]])):
                yield f"the range of {what}"

    def _uneven_actuators(self, env: Context) -> Iterator[str]:
        model = env.sim.model
        ctrl = env.default_ctrl.cpu().numpy()
        for actuator, (twin, sign) in enumerate(zip(*self.actions, strict=True)):
            if twin < actuator:
                continue
            what = describe(model, mujoco.mjtObj.mjOBJ_ACTUATOR, actuator)
            if _differ(ctrl[actuator], sign * ctrl[twin]):
                yield f"the keyframe control of {what}"
            for name in _ACTUATOR_FIELDS:
                if _differ(*np.abs(getattr(model, f"actuator_{name}")[[actuator, twin]])):
                    yield f"the {name} of {what}"
            for name in ("ctrl", "force"):
                ranges = (
                    getattr(model, f"actuator_{name}range")
                    * getattr(model, f"actuator_{name}limited")[:, None]
                )
                if _differ(ranges[actuator], np.sort(sign * ranges[twin])):
                    yield f"the {name}range of {what}"


def _no_rule(what: str) -> ValueError:
    return ValueError(f"to be mirrored, {what} needs a rule: give it mirror=..., or use --symmetry off")


def _uneven_scale(what: str, shuffle: Shuffle, scale: float | Sequence[float]) -> list[str]:
    each = np.broadcast_to(scale, len(shuffle.signs))
    return [f"the scale of {what}"] if _differ(each, each[shuffle.sources]) else []


def _differ(values: np.ndarray, image: np.ndarray) -> bool:
    """By more than the rounding in a robot's file."""
    return not np.allclose(values, image, rtol=0.01, atol=1e-3)
