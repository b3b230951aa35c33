"""Limits, friction loss, equalities and contacts, as the soft constraints that the solver takes."""
