"""Measurements of engines: how right, and how fast."""
