"""An episode as a task: robots and objects in a scene, with their controllers, sensors and goals as terms.

`setup` builds the scene that episodes share, `task` makes the `Env` for it, and `batch` runs episodes in that
one's rows. Built-in parts are compiled with the task. Users' parts are NumPy, and see a `RobotBatch`.
"""
