"""The lane engine: a compiler from an `MjModel` to vector code that steps one environment in each lane."""
