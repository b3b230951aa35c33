"""Where the arena lives, and how a call reaches the engine. Transports know nothing of physics."""

from abreast.transports.local import LocalTransport

__all__ = ["LocalTransport"]
