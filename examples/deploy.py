"""Drives a walking robot from its exported controller, with only MuJoCo, NumPy and onnxruntime.

    abreast export RUN
    python examples/deploy.py RUN/controller.onnx RUN/scene.mjz

On a real robot, the readings come from its IMU and encoders, and the targets go to its servos.
"""

import json
import sys

import mujoco
import numpy as np
import onnxruntime

COMMAND = (0.6, 0.0, 0.0)  # forward and sideways in m/s, turning in rad/s
SECONDS = 8

controller = onnxruntime.InferenceSession(sys.argv[1])
facts = {name: json.loads(text) for name, text in controller.get_modelmeta().custom_metadata_map.items()}
shapes = {tensor.name: tensor.shape for tensor in controller.get_inputs()}
model = mujoco.MjSpec.from_file(sys.argv[2]).compile()
data = mujoco.MjData(model)
mujoco.mj_resetDataKeyframe(model, data, 0)
joints = [data.joint(name) for name in facts["joint_names"]]

state = np.zeros(shapes["state"])
for _ in range(round(SECONDS * facts["control_hz"])):
    readings = {
        "quat": data.qpos[3:7],
        "gyro": data.qvel[3:6],
        "joint_pos": [joint.qpos for joint in joints],
        "joint_vel": [joint.qvel for joint in joints],
        "command": COMMAND,
        "state": state,
    }
    inputs = {name: np.float32(readings[name]).reshape(shape) for name, shape in shapes.items()}
    data.ctrl, state = controller.run(["target", "next_state"], inputs)
    mujoco.mj_step(model, data, round(1 / (facts["control_hz"] * model.opt.timestep)))

print(f"Asked for {COMMAND[0]} m/s, it walked at {np.linalg.norm(data.qpos[:2]) / SECONDS:.2f} m/s")
