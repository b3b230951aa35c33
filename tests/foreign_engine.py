"""An engine from a third party."""

import ctypes
import os
import signal
import sys

import numpy as np

from abreast.engines.contract import Engine


class Counter(Engine):
    """Counts substeps in `qpos`. The control picks a misdeed. It needs only NumPy, and runs on Python 3.8."""

    takes = "arrays"

    def __init__(self, model, request, arena, threads):
        self.arena = arena
        arena["qvel"][:, :3] = os.getpid(), sys.version_info[1], "torch" in sys.modules

    @staticmethod
    def unsupported(model, request):
        return []

    def step(self, substeps):
        misdeed = self.arena["ctrl"][0, 0]
        if misdeed == 1:
            print("{" * 100_000)
            os.write(1, b"\xff" * 100_000)
        elif misdeed == 2:
            raise KeyError("gearbox")
        elif misdeed == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        elif misdeed == 4:
            print("stuck", flush=True)
            ctypes.PyDLL(None).sleep(600)  # holding the GIL, as native code may
        elif misdeed == 5:
            os.kill(os.getppid(), signal.SIGINT)
            ctypes.CDLL(None).usleep(200_000)
        self.arena["qpos"][:, 0] += substeps

    def set_rows(self, count, fields, restart):
        self.arena["qpos"][self.arena["reset_ids"][:count].astype(np.int64)] = 0

    def save(self):
        return {}

    def load(self, saved):
        pass
