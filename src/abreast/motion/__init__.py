"""Motion clips: from the files that people have, to a reference that a task's terms can look up."""

from abreast.motion.clips import Clip, ClipOptions, read_clips
from abreast.motion.playhead import Playhead, playhead_of
from abreast.motion.reference import Reference

__all__ = ["Clip", "ClipOptions", "Playhead", "Reference", "playhead_of", "read_clips"]
