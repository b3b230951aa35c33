"""Finds contacts: the same points, and the same contact frames, as MuJoCo does.

Start at `detection.py`. It takes each pair of `geoms.py`, posed by `places.py`, through three stages:

1. `broadphase.py` rules most pairs out. On terrain, `grid.py` and `heightfield.py` pick what is near.
2. A collider gives each `Touch`: `planes.py`, a formula from `colliders.py`, or else `convex.py`. That
   searches for the deepest point (`separation.py`), and spreads it over a face (`patches.py`).
3. `listing.py` turns each touch into a contact for the solver.
"""
