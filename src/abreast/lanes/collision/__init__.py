"""Finds contacts: the same points, and the same contact frames, as MuJoCo does."""
