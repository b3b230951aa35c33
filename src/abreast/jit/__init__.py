"""Turns ordinary Python arithmetic into vector machine code. It knows nothing of physics.

A program is a Python function that runs once, at compile time. Its numbers are either plain floats,
which fold away, or `Real`s, which stand for one run-time value in each lane. NumPy arrays hold any
mix of the two.

- Numbers: `values.py` (start here) and `integers.py`, which record to `trace.py`. `flow.py` has branches and
  loops, and `solo.py` functions that lanes call one at a time.
- Mathematics: `functions.py` for the physics, `exponential.py` and `products.py` for networks, and
  `elementary.py` for a task's terms.
- Memory: `rows.py` and `pointers.py` for the kernel's arrays, `constants.py` and `blocks.py` for tables that
  are known at compile time, and `memory.py`, `tables.py` and `pile.py` for what it keeps as it runs.
- Compiling: `codegen.py`, `symbols.py`, `cache.py` and `building.py`.
- Running: `kernel.py` for one call, `chain.py` and `phases.py` for many, and `threads.py` and `sleepers.py`
  for their threads. `routines.py` traces the native code that steers those.
- CUDA: `warps.py`, `warp_kernel.py` and `driver.py`.
"""
