"""Drives a quadruped from an exported walking policy, with only MuJoCo, NumPy and onnxruntime.

    abreast export RUN
    python examples/deploy.py RUN/policy.onnx RUN/scene.mjz

On a real robot, the readings come from its IMU and encoders, and the targets go to its servos.
"""

import json
import sys

import mujoco
import numpy as np
import onnxruntime

COMMAND = np.array([0.6, 0.0, 0.0])  # forward and sideways in m/s, turning in rad/s
SECONDS = 8

policy = onnxruntime.InferenceSession(sys.argv[1])
facts = {name: json.loads(text) for name, text in policy.get_modelmeta().custom_metadata_map.items()}
model = mujoco.MjSpec.from_file(sys.argv[2]).compile()
data = mujoco.MjData(model)
mujoco.mj_resetDataKeyframe(model, data, 0)

joints = [data.joint(name) for name in facts["joint_names"]]
servos = [model.actuator(name).id for name in facts["action_names"]]
action, speeds = np.zeros(len(joints)), []
for step in range(round(SECONDS * facts["control_hz"])):
    mujoco.mj_forward(model, data)
    phase = 2 * np.pi * step / facts["stride_steps"]
    readings = {
        "gyro": data.sensor("gyro").data,
        "up": data.sensor("up").data,
        "joint_pos": np.concatenate([joint.qpos for joint in joints]) - facts["default_pose"],
        "joint_vel": np.concatenate([joint.qvel for joint in joints]),
        "command": COMMAND,
        "last_action": action,
        "clock": [np.sin(phase), np.cos(phase)],
    }
    obs = np.concatenate(
        [np.multiply(readings[term["name"]], term["scale"]) for term in facts["observations"]]
    )
    action = policy.run(None, {"obs": obs[None].astype(np.float32)})[0][0]
    action = action.clip(-facts["action_clip"], facts["action_clip"])
    data.ctrl[servos] = facts["default_ctrl"] + action * facts["action_scale"]
    mujoco.mj_step(model, data, round(1 / (facts["control_hz"] * model.opt.timestep)))
    speeds.append(data.sensor("velocity").data[0])

print(f"Asked for {COMMAND[0]} m/s, it walked at {np.mean(speeds):.2f} m/s")
