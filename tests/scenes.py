"""The conformance suite's scenes, compiled."""

from abreast.conformance import scenes


def hopper():
    return scenes.hopper().compile()


def box(*arguments, **options):
    return scenes.box(*arguments, **options).compile()
