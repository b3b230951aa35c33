"""Small scenes, in MJCF that MuJoCo 3 reads too."""

import mujoco

HOPPER_SENSORS = ["gyro", "accelerometer", "touch"]
WEIGHTLESS = 'gravity="0 0 0" timestep="0.01"'


def scene(
    body: str = "", floor: str = "", option: str = "", flags: str = "", rest: str = ""
) -> mujoco.MjSpec:
    """With a floor, which is all that collides with things."""
    return mujoco.MjSpec.from_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <option {option}><flag {flags}/></option>
          <default><geom contype="1" conaffinity="0"/></default>
          <worldbody><geom name="floor" type="plane" size="0 0 1" conaffinity="1" {floor}/>{body}</worldbody>
          {rest}
        </mujoco>""")


def hopper() -> mujoco.MjSpec:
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


def box(option: str = "", height: float = 0.1, mass: float = 1) -> mujoco.MjSpec:
    """A scene with a free box above a floor."""
    return scene(
        f"""<body name="box" pos="0 0 {height}"><freejoint/>
              <geom name="box" type="box" size=".1 .1 .1" mass="{mass}" priority="1"/>
              <site name="all" size=".3"/>
            </body>""",
        option=option,
        rest="""<sensor><touch name="touch" site="all"/><gyro name="gyro" site="all"/>
                  <accelerometer name="accelerometer" site="all"/></sensor>""",
    )


def pendulum(joint: str = "", actuator: str = "", option: str = "") -> mujoco.MjSpec:
    """A small ball of 1 kg, 1 m below its hinge."""
    return scene(
        f"""<body name="arm" pos="0 0 2"><joint name="hinge" axis="0 1 0" {joint}/>
              <geom size=".01" pos="0 0 -1" mass="1"/></body>""",
        option=option,
        rest=f'<actuator><{actuator} joint="hinge"/></actuator>' if actuator else "",
    )
