from types import SimpleNamespace


def parse(text):
    return SimpleNamespace(params=[])
