import os
from types import SimpleNamespace


def virtual_memory():
    return SimpleNamespace(total=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
