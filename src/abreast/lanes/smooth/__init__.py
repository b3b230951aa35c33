"""The dynamics without constraints: kinematics, inertia, bias, passive and actuator forces."""
