"""The scene's plain actuators as formulas: motors, and servos for a position or a speed."""

import mujoco
import numpy as np
import torch
from mujoco import mjtObj
from torch import Tensor

from abreast.scene import describe, matching
from abreast.scene.actuators import other_force_limits
from abreast.terms.context import Context


class Servos:
    """Those on the joints that match `joints`, or else all, with each environment's own gains and limits.

    An actuator's force is gain * ctrl + bias . (1, length, speed). Tensors have a column for each actuator,
    and are in the joints' units. Outside `chosen` they mean nothing.
    """

    def __init__(self, env: Context, joints: str | None = None) -> None:
        self._env = env
        self._model = model = env.sim.model
        if model.nu != model.nactuator:
            raise ValueError("torques can be worked out only where each actuator has one control")
        is_on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
        self._joints = np.where(is_on_joint, model.actuator_trnid[:, 0], 0)
        is_chosen = np.ones(model.nu, bool)
        if joints is not None:
            is_chosen = is_on_joint & np.isin(self._joints, matching(model, mjtObj.mjOBJ_JOINT, joints))
        if (unknown := is_chosen & ~are_plain(model)).any():
            what = describe(model, mjtObj.mjOBJ_ACTUATOR, int(unknown.argmax()))
            raise ValueError(
                f"{what} is no motor or servo on a hinge or slide, so its torque cannot be worked out: "
                "read an actuatorfrc sensor, or leave it out of Motors.joints"
            )
        self.chosen = env.constant(is_chosen) > 0
        self._gear = env.constant(np.where(is_chosen, model.actuator_gear[:, 0], 1))
        self._has_bias = env.constant(model.actuator_biastype != 0)
        is_clamped = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL.value
        has_range = (model.actuator_ctrllimited > 0) & is_clamped
        self._ctrl_range = env.constant(
            np.where(has_range[:, None], model.actuator_ctrlrange, [-np.inf, np.inf])
        )
        self.have_bounded_targets = bool((is_chosen & has_range & (model.actuator_biastype != 0)).any())
        others = other_force_limits(model)
        self._other_limits = env.constant(others)
        self.is_limited = (model.actuator_forcelimited > 0) | np.isfinite(others).all(1)
        """For each actuator, whether anything bounds its force."""

    def joint_state(self) -> tuple[Tensor, Tensor]:
        """Each actuator's joint's position and velocity."""
        sim, model = self._env.sim, self._model
        qpos = self._env.constant(model.jnt_qposadr[self._joints]).long()
        dofs = self._env.constant(model.jnt_dofadr[self._joints]).long()
        return sim.qpos[:, qpos], sim.qvel[:, dofs]

    def torque(self, ctrl: Tensor, position: Tensor, speed: Tensor) -> Tensor:
        """What a control asks for at a state, before the `limits`."""
        return self._gear * (self._gain() * self._within_range(ctrl) + self._bias(position, speed))

    def ctrl_for(self, torque: Tensor, position: Tensor, speed: Tensor) -> Tensor:
        """The control that asks for a torque."""
        return (torque / self._gear - self._bias(position, speed)) / self._gain()

    def target(self, ctrl: Tensor) -> Tensor:
        """The position, or for a velocity servo the speed, that a control stands for."""
        return self._within_range(ctrl) / self._gear

    def limits(self) -> tuple[Tensor, Tensor]:
        """The least and the most torque."""
        own = self._parameter("actuator_forcerange")
        has_range = self._env.constant(self._model.actuator_forcelimited) > 0
        if "actuator_forcerange" in self._env.sim.params:
            has_range = has_range | (own[..., 0] < own[..., 1])
        least, most = self._other_limits.unbind(1)
        low = self._gear * torch.where(has_range, own[..., 0].clamp(least, most), least)
        high = self._gear * torch.where(has_range, own[..., 1].clamp(least, most), most)
        return torch.minimum(low, high), torch.maximum(low, high)

    def _gain(self) -> Tensor:
        return self._parameter("actuator_gainprm")[..., 0]

    def _bias(self, position: Tensor, speed: Tensor) -> Tensor:
        bias = self._parameter("actuator_biasprm")
        return self._has_bias * (bias[..., 0] + self._gear * (bias[..., 1] * position + bias[..., 2] * speed))

    def _within_range(self, ctrl: Tensor) -> Tensor:
        return ctrl.clamp(self._ctrl_range[:, 0], self._ctrl_range[:, 1])

    def _parameter(self, name: str) -> Tensor:
        """Each environment's own, if the task randomises it."""
        sim = self._env.sim
        return sim.param(name) if name in sim.params else self._env.constant(getattr(self._model, name))


def are_plain(model: mujoco.MjModel) -> np.ndarray:
    """For each actuator, whether it is one that `Servos` knows."""
    is_on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
    kinds = model.jnt_type[np.where(is_on_joint, model.actuator_trnid[:, 0], 0)]
    return (
        is_on_joint
        & np.isin(kinds, [mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value])
        & (model.actuator_dyntype == mujoco.mjtDyn.mjDYN_NONE.value)
        & (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED.value)
        & (model.actuator_biastype <= mujoco.mjtBias.mjBIAS_AFFINE.value)
        & (model.actuator_gainprm[:, 0] * model.actuator_gear[model.actuator_outadr, 0] != 0)
    )
