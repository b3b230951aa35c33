"""The lane engine: a compiler from an `MjModel` to vector code that steps one environment in each lane.

The folders are the stages of the physics, and each imports only those before it: `core`, `smooth`,
`constraints`, `collision`, `solver` and `sensors`. `forward` lists the stages of a step, `substep` is what
a kernel calls to take one, and `program` is the engine's own kernel.
"""
