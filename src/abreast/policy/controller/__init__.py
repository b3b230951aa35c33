"""`controller.onnx`: one control step of the whole controller, traced from the task's own terms.

`step.py` says what that step is, `sensing.py` what a robot knows of its state, and `transcriber.py` follows
torch's operations into ONNX's. `export.py` replays an episode through the result, and writes it.
"""

from abreast.policy.controller.export import REPLAYED_STEPS, Exported, export_controller
from abreast.policy.controller.step import as_deployed

__all__ = ["REPLAYED_STEPS", "Exported", "as_deployed", "export_controller"]
