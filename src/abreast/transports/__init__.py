"""Where the arena lives, and how a call reaches the engine. Transports know nothing of physics."""

from abreast.transports.contract import Launch, TransferStats, Transport
from abreast.transports.placement import place
from abreast.worker.cleanup import WorkerError

__all__ = ["Launch", "TransferStats", "Transport", "WorkerError", "place"]
