"""An engine on the host, for a caller on a GPU: two arenas, and one transfer each way for a call."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abreast.arena import Layout
from abreast.transports.contract import TransferStats, Transport
from abreast.transports.local import aligned_bytes


class Bridge:
    """A `Transport` that keeps a copy of the arena on `device`, in step with that of `host` on the CPU."""

    def __init__(self, host: Transport, layout: Layout, device: torch.device) -> None:
        self._host = host
        self._layout = layout
        self._pinning = contextlib.ExitStack()
        # Also if dropped unclosed: memory that is freed while pinned would spoil its next user's transfers.
        weakref.finalize(self, self._pinning.close).atexit = False
        self.buffer = aligned_bytes(layout.nbytes, device)
        self.stats = TransferStats()
        self._stream: Any = None
        self._ids = layout.view(host.buffer, "reset_ids")
        self._host_rows = torch.zeros(layout.num_envs, dtype=torch.long, device="cpu")
        # The rows of a reset are packed here, table after table.
        self._packed = aligned_bytes(layout.nbytes, device)
        self._host_packed = aligned_bytes(layout.nbytes, "cpu")
        if device.type == "cuda":
            for buffer in (host.buffer, self._host_packed):
                self._pinning.enter_context(_pinned(buffer, device))
        self._tables = _tables(layout, self.buffer)
        self._host_tables = _tables(layout, host.buffer)

    def step(self, substeps: int, last_input: str) -> float:
        """Copies the inputs up to `last_input` to the host, steps there, and copies the outputs back."""
        inputs = self._span("inputs", last_input)
        outputs = self._span("outputs", "diverged")
        self._to_host(self._host.buffer[inputs], self.buffer[inputs])
        seconds = self._host.step(substeps, last_input)
        self._to_device(self.buffer[outputs], self._host.buffer[outputs])
        return seconds

    def set_rows(self, rows: Tensor, fields: Sequence[str], restart: bool) -> None:
        """As `step`, but only these rows cross, packed into one transfer each way."""
        count = len(rows)
        host_rows = self._host_rows[:count]
        # The reset block has these rows as its first, and tells the host their numbers.
        sent = [*self._tables["reset"], *self._tables["inputs"]]
        host_sent = [*self._host_tables["reset"], *self._host_tables["inputs"]]
        size = count * sum(table.shape[1] for table in sent)
        first, *others = _slots(self._packed, sent, count)
        first.copy_(sent[0][:count])
        for table, slot in zip(sent[1:], others, strict=True):
            torch.index_select(table, 0, rows, out=slot)
        self._to_host(self._host_packed[:size], self._packed[:size])
        first, *others = _slots(self._host_packed, sent, count)
        host_sent[0][:count] = first
        host_rows.copy_(self._ids[:count])
        for table, slot in zip(host_sent[1:], others, strict=True):
            table.index_copy_(0, host_rows, slot)

        self._host.set_rows(host_rows, fields, restart)

        outputs = self._tables["outputs"]
        host_outputs = self._host_tables["outputs"]
        size = count * sum(table.shape[1] for table in outputs)
        for table, slot in zip(host_outputs, _slots(self._host_packed, outputs, count), strict=True):
            torch.index_select(table, 0, host_rows, out=slot)
        self._to_device(self._packed[:size], self._host_packed[:size])
        for table, slot in zip(outputs, _slots(self._packed, outputs, count), strict=True):
            table.index_copy_(0, rows, slot)

    def save(self) -> dict[str, np.ndarray]:
        """The private state of the engine on the host."""
        return self._host.save()

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Copies the whole restored arena to the host, and then loads the engine's private state."""
        self._to_host(self._host.buffer, self.buffer)
        self._host.load(saved)

    def close(self) -> None:
        """Unpins the host's memory, and closes its transport."""
        try:
            self._pinning.close()
        finally:
            self._host.close()

    def _span(self, block: str, last: str) -> slice:
        field = self._layout.fields[last]
        return slice(self._layout.blocks[block][0], field.offset + self._layout.num_envs * field.row_stride)

    def _to_host(self, target: Tensor, source: Tensor) -> None:
        """This also waits for the last copy to the device, whose source may then be rewritten."""
        if source.is_cuda:
            earlier, self._stream = self._stream, torch.cuda.current_stream(source.device)
            if earlier is not None and earlier != self._stream:
                self._stream.wait_stream(earlier)
        target.copy_(source, non_blocking=source.is_cuda)
        if source.is_cuda:
            self._stream.synchronize()
        self.stats.to_host += 1
        self.stats.bytes_to_host += len(source)
        self.stats.synchronisations += 1

    def _to_device(self, target: Tensor, source: Tensor) -> None:
        target.copy_(source, non_blocking=target.is_cuda)
        self.stats.to_device += 1
        self.stats.bytes_to_device += len(source)


@contextlib.contextmanager
def _pinned(buffer: Tensor, device: torch.device) -> Iterator[None]:
    """In the device's own context, and until no transfer can still be reading it."""
    runtime = torch.cuda.cudart()
    with torch.cuda.device(device):
        torch.cuda.check_error(runtime.cudaHostRegister(buffer.data_ptr(), len(buffer), 0))
    try:
        yield
    finally:
        with torch.cuda.device(device):
            torch.cuda.synchronize()
            runtime.cudaHostUnregister(buffer.data_ptr())


def _tables(layout: Layout, buffer: Tensor) -> dict[str, list[Tensor]]:
    """Each block's tables, as rows of bytes. The reset block is one, and elsewhere each field is."""
    tables = {}
    for block in layout.blocks:
        names = layout.names_in(block)
        fields = [layout.fields[name] for name in (names[:1] if block == "reset" else names)]
        tables[block] = [
            buffer[field.offset :][: layout.num_envs * field.row_stride].view(-1, field.row_stride)
            for field in fields
            if field.row_stride
        ]
    return tables


def _slots(packed: Tensor, tables: list[Tensor], count: int) -> Iterator[Tensor]:
    """Room in `packed` for `count` rows of each table."""
    for table in tables:
        slot, packed = packed.tensor_split([count * table.shape[1]])
        yield slot.view(count, -1)
