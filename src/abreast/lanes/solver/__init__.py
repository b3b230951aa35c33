"""Finds the acceleration under the constraints. docs/solver.md has the equations."""
