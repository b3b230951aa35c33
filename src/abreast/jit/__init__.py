"""Turns ordinary Python arithmetic into vector machine code. It knows nothing of physics.

A program is a Python function that runs once, at compile time. Its numbers are either plain floats,
which fold away, or `Real`s, which stand for one run-time value in each lane. NumPy arrays hold any
mix of the two.
"""
