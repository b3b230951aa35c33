"""Small scenes that several tests share."""

import numpy as np
from oracle import scene

HOPPER_SENSORS = ["gyro", "accelerometer", "touch"]


def hopper():
    """A body on one driven leg, which soon falls over: a free joint, a limit, friction loss and contacts."""
    return scene(
        """<body name="base" pos="0 0 .3"><freejoint/>
             <geom name="trunk" type="box" size=".1 .08 .04" mass="2"/><site name="imu"/>
             <body name="leg"><joint name="hip" axis="0 1 0" range="-1 1" frictionloss=".05" armature=".01"/>
               <geom name="shin" type="capsule" size=".03" fromto="0 0 0 .02 0 -.27"/>
               <site name="foot" pos=".02 0 -.27" size=".06"/>
             </body>
           </body>""",
        option='timestep=".005"',
        rest="""<actuator><position joint="hip" kp="8" kv=".2" ctrlrange="-2 2" forcerange="-9 9"/></actuator>
                <sensor><gyro name="gyro" site="imu"/><accelerometer name="accelerometer" site="imu"/>
                  <touch name="touch" site="foot"/></sensor>""",
    )


def box(option="", height=0.1, mass=1):
    return scene(
        f"""<body name="box" pos="0 0 {height}"><freejoint/>
              <geom name="box" type="box" size=".1 .1 .1" mass="{mass}"/><site name="all" size=".3"/>
            </body>""",
        option=option,
        rest="""<sensor><touch name="touch" site="all"/><gyro name="gyro" site="all"/>
                  <contact name="force" geom1="box" data="force" reduce="netforce"/></sensor>""",
    )


def controls(steps, count, seed=0, size=1):
    return np.random.default_rng(seed).uniform(-1, 1, (steps, count, size)).astype(np.float32)


def outputs(sim):
    """All that a hopper's `Sim` shows, side by side."""
    return np.hstack([sim.qpos, sim.qvel, *sim.body("leg"), *map(sim.sensor, HOPPER_SENSORS)])
