"""Sensors: what each kind reads, and how readings are gathered over substeps."""
