"""What runs in an engine's own process. It needs only Python 3.8, NumPy and the engine."""
