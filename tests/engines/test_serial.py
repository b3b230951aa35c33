"""The engine for another version of MuJoCo, here on the same one."""

import mujoco
import numpy as np

import abreast

SLIDER = """
<mujoco>
  <worldbody><body><joint name="j" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body></worldbody>
  <actuator><general joint="j" dyntype="integrator"/></actuator>
  <sensor><clock name="time"/></sensor>
  <keyframe><key time="2" act="3"/></keyframe>
</mujoco>
"""


def test_each_row_starts_with_the_keyframes_activation_and_time():
    scene = mujoco.MjSpec.from_string(SLIDER)
    with abreast.Sim(scene, 3, "abreast.engines.serial:SerialEngine", sensors=["time"]) as sim:
        sim.step(substeps=5)
        sim.reset([1])
        sim.step(substeps=5)
        elapsed = np.array([[0.02], [0.01], [0.02]])
        np.testing.assert_allclose(sim.sensor("time"), 2 + elapsed, rtol=1e-6)
        np.testing.assert_allclose(sim.qvel, 3 * elapsed, rtol=1e-6)
