"""What each of a model's controls does, for a robot's own software. docs/deploy.md explains the keys."""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtBias, mjtDisableBit, mjtDyn, mjtGain, mjtJoint, mjtObj, mjtTrn

_TRANSMISSIONS = {
    mjtTrn.mjTRN_JOINT: ("joint", mjtObj.mjOBJ_JOINT),
    mjtTrn.mjTRN_JOINTINPARENT: ("jointinparent", mjtObj.mjOBJ_JOINT),
    mjtTrn.mjTRN_SLIDERCRANK: ("slidercrank", mjtObj.mjOBJ_SITE),
    mjtTrn.mjTRN_TENDON: ("tendon", mjtObj.mjOBJ_TENDON),
    mjtTrn.mjTRN_SITE: ("site", mjtObj.mjOBJ_SITE),
    mjtTrn.mjTRN_BODY: ("body", mjtObj.mjOBJ_BODY),
    mjtTrn.mjTRN_SO3: ("orientation", mjtObj.mjOBJ_JOINT),
}
_UNLIMITED = (-math.inf, math.inf)


class _Control(NamedTuple):
    """One entry of `ctrl`, with a field for each key of the metadata. None is what does not apply."""

    action_names: str
    inputs: str | None
    ctrl_range: list[float] | None
    transmissions: str
    targets: str
    joint_names: str | None
    default_pose: float | list[float] | None
    gear: float | list[float]
    dynamics: str
    ctrl_gain: float | None
    kp: float | None
    ki: float | None
    kd: float | None
    torque_range: list[float | None]
    torque_limit: float | None


def describe_controls(model: mujoco.MjModel, default_qpos: np.ndarray) -> dict[str, list[Any]]:
    """Lists with an entry for each control. An actuator has as many controls as it has inputs."""
    controls = [
        _Actuator(model, actuator).control(index, default_qpos)
        for actuator in range(model.nactuator)
        for index in range(model.actuator_ctrlnum[actuator])
    ]
    return {key: [getattr(control, key) for control in controls] for key in _Control._fields}


class _Actuator:
    """One actuator, seen from its target: the joint, tendon, site or body that it drives."""

    def __init__(self, model: mujoco.MjModel, actuator: int) -> None:
        self._model = model
        self._id = actuator
        self._gain_type = mjtGain(model.actuator_gaintype[actuator])
        self._bias_type = mjtBias(model.actuator_biastype[actuator])
        self._dynamics = mjtDyn(model.actuator_dyntype[actuator])
        self._gain = model.actuator_gainprm[actuator].tolist()
        self._bias = model.actuator_biasprm[actuator].tolist()
        self._is_plugin = model.actuator_plugin[actuator] >= 0

        self._transmission, self._target_type = _TRANSMISSIONS[mjtTrn(model.actuator_trntype[actuator])]
        self._target, reference = model.actuator_trnid[actuator].tolist()
        if self._transmission == "orientation" and reference >= 0:
            self._target_type = mjtObj.mjOBJ_SITE
        self._on_joint = self._target_type == mjtObj.mjOBJ_JOINT
        self._on_scalar_joint = self._on_joint and mjtJoint(model.jnt_type[self._target]) in (
            mjtJoint.mjJNT_HINGE,
            mjtJoint.mjJNT_SLIDE,
        )

        gear = model.actuator_gear[model.actuator_outadr[actuator]].tolist()
        if self._transmission in ("body", "orientation"):
            self._gear = self._ratio = 1.0
        elif self._on_scalar_joint or self._transmission in ("tendon", "slidercrank"):
            self._gear = self._ratio = gear[0]
        else:
            # On a site, a ball joint or a free joint, the gear is also the direction.
            self._gear = gear
            self._ratio = math.hypot(*gear)

    def control(self, index: int, default_qpos: np.ndarray) -> _Control:
        """Describes the actuator's input with this index."""
        model = self._model
        address = model.actuator_ctrladr[self._id] + index
        input_ = mujoco.mj_actuatorInputName(model, self._id, index)
        target = mujoco.mj_id2name(model, self._target_type, self._target) or ""
        name = model.actuator(self._id).name or (target if self._transmission == "joint" else "")
        if name and model.actuator_ctrlnum[self._id] > 1:
            name = f"{name}/{input_ or index}"
        ctrl_range = self._ctrl_range(address)
        gain = self._ctrl_gain(input_)
        # Adding zero turns -0.0 into 0.0.
        kp, ki, kd = (None if x is None else x * self._ratio**2 + 0 for x in self._servo_gains())
        low, high = self._force_range(ctrl_range)
        return _Control(
            action_names=name or str(address),
            inputs=input_,
            ctrl_range=ctrl_range,
            transmissions=self._transmission,
            targets=target,
            joint_names=target if self._on_joint else None,
            default_pose=self._pose(default_qpos),
            gear=self._gear,
            dynamics=self._dynamics.name.removeprefix("mjDYN_").lower(),
            ctrl_gain=None if gain is None else gain * self._ratio,
            kp=kp,
            ki=ki,
            kd=kd,
            torque_range=[_finite(low), _finite(high)],
            torque_limit=_finite(max(abs(low), abs(high))),
        )

    def _pose(self, default_qpos: np.ndarray) -> float | list[float] | None:
        if not self._on_joint:
            return None
        start = self._model.jnt_qposadr[self._target]
        pose = default_qpos[start : start + len(self._model.joint(self._target).qpos0)].tolist()
        return pose[0] if self._on_scalar_joint else pose

    def _ctrl_range(self, address: int) -> list[float] | None:
        model = self._model
        is_clamped = not model.opt.disableflags & mjtDisableBit.mjDSBL_CLAMPCTRL.value
        return (
            model.actuator_ctrlrange[address].tolist()
            if is_clamped and model.actuator_ctrllimited[address]
            else None
        )

    def _servo_gains(self) -> tuple[float, float, float] | tuple[None, None, None]:
        """kp, ki and kd before the gear, if the force has that form."""
        is_linear = self._bias_type in (mjtBias.mjBIAS_AFFINE, mjtBias.mjBIAS_SO3)
        if self._is_plugin:
            return None, None, None
        if self._gain_type == mjtGain.mjGAIN_DCMOTOR:
            return self._gain[4], self._gain[5], self._gain[6]
        if self._gain_type == mjtGain.mjGAIN_PID:
            return -self._bias[1], self._gain[0], -self._bias[2]
        if self._gain_type in (mjtGain.mjGAIN_FIXED, mjtGain.mjGAIN_SO3) and is_linear:
            return -self._bias[1], 0.0, -self._bias[2]
        if self._gain_type == mjtGain.mjGAIN_FIXED and self._bias_type == mjtBias.mjBIAS_NONE:
            return 0.0, 0.0, 0.0
        return None, None, None

    def _ctrl_gain(self, input_: str | None) -> float | None:
        """The force for a unit of this input, before the gear, if that is a constant."""
        kp, _, kd = self._servo_gains()
        if self._gain_type in (mjtGain.mjGAIN_PID, mjtGain.mjGAIN_DCMOTOR):
            return {"pos": kp, "vel": kd, "ff": 1.0}.get(input_ or "")
        return self._gain[0] if self._gain_type == mjtGain.mjGAIN_FIXED and not self._is_plugin else None

    def _force_range(self, ctrl_range: list[float] | None) -> tuple[float, float]:
        """The least and the most that reaches the target. Each limit clamps what the one before it let by."""
        model = self._model
        actuator = self._id
        group = int(model.actuator_group[actuator])
        is_off = 0 <= group <= 30 and model.opt.disableactuator >> group & 1
        if is_off or model.opt.disableflags & mjtDisableBit.mjDSBL_ACTUATION.value:
            return 0.0, 0.0
        force = np.array(_UNLIMITED)
        if self._bias_type == mjtBias.mjBIAS_NONE and (gain := self._ctrl_gain(None)):
            # A motor is limited by the range of its activation, or of its control.
            if model.actuator_actlimited[actuator]:
                force = gain * model.actuator_actrange[actuator]
            elif ctrl_range and self._dynamics != mjtDyn.mjDYN_INTEGRATOR:
                force = gain * np.array(ctrl_range)
        if self._transmission == "tendon" and model.tendon_actfrclimited[self._target]:
            force = force.clip(*model.tendon_actfrcrange[self._target])
        if model.actuator_forcelimited[actuator]:
            least, most = model.actuator_forcerange[actuator]
            # An orientation servo limits the size of its torque, in any direction.
            force = force.clip(-most if self._transmission == "orientation" else least, most)
        force = force * self._ratio if self._ratio else np.zeros(2)
        if self._on_scalar_joint and model.jnt_actfrclimited[self._target]:
            force = force.clip(*model.jnt_actfrcrange[self._target])
        return float(force.min()), float(force.max())


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
