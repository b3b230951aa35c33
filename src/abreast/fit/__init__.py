"""Fits a robot's model to a log of the real robot, which hung in the air and followed a sweep of targets.

`log` reads what was recorded, `rig` makes the scene like the trial, `unknowns` lists what is sought, `replay`
runs the candidates side by side, `solve` finds the best, and `result` is the file that holds it.
"""
