"""A small scene in which each of the model's numbers has an effect."""

RICH = """
<mujoco>
  <option timestep="0.004" tolerance="1e-14" integrator="implicitfast"/>
  <size nuserdata="1"/>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 0.1"/>
    <body name="handle" mocap="true" pos="1 0 0.6"><site name="handle"/></body>
    <body name="load" pos="1 0 0.5">
      <freejoint/>
      <inertial pos="0.01 0 0" quat="1 0.1 0 0" mass="1" diaginertia="0.01 0.012 0.014"/>
    </body>
    <body name="puck" pos="0 1 0.045">
      <freejoint/>
      <geom name="puck" type="capsule" size="0.05 0.1" pos="0.01 0 0" euler="0 90 0"/>
      <geom name="nose" size="0.05" pos="0.1 0.1 0"/>
    </body>
    <body name="upper" pos="0 0 1" gravcomp="0.3">
      <joint name="shoulder" axis="0 1 0" range="-3 3" margin="0.01" damping="0.1" frictionloss="0.1"
             armature="0.01" stiffness="2" actuatorfrcrange="-1.5 1.5"/>
      <geom type="capsule" size="0.03" fromto="0 0 0 0.3 0 0"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="elbow" axis="0 1 0.2" pos="0.01 0 0"/>
        <geom type="capsule" size="0.03" fromto="0 0 0 0.2 0 0"/>
        <site name="tip" pos="0.2 0 0"/>
      </body>
    </body>
  </worldbody>
  <contact><pair geom1="floor" geom2="nose" friction="0.3 0.3 0.01 0.01 0.01"/></contact>
  <tendon>
    <fixed name="belt" stiffness="3" damping="0.2" frictionloss="0.05" range="-0.1 0.1">
      <joint joint="shoulder" coef="1"/><joint joint="elbow" coef="-0.5"/>
    </fixed>
  </tendon>
  <equality><connect body1="load" body2="handle" anchor="0 0 0.1"/></equality>
  <actuator>
    <position name="shoulder" joint="shoulder" kp="5" kv="0.1" ctrlrange="-0.5 0.5"/>
    <general name="elbow" joint="elbow" gear="2" dyntype="filter" dynprm="0.02" forcerange="-0.2 0.2"/>
  </actuator>
  <sensor>
    <accelerometer site="tip"/><framepos objtype="site" objname="tip"/><gyro site="tip"/><clock/>
    <user dim="2"/><framequat objtype="site" objname="handle"/><actuatorfrc actuator="elbow"/>
    <contact geom1="puck" data="force" reduce="netforce"/><subtreecom body="upper"/>
  </sensor>
</mujoco>
"""
