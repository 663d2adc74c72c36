"""Carries a worker's messages to its parent. Each is a size and a pickle."""

import os
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

from offtrace.replay.engine.messages import Send

_SIZE_BYTES = 8
_SMALL_BYTES, _READ_BYTES = 1 << 12, 1 << 18


def sender(descriptor: int) -> Send:
    """It holds nothing back, since the worker may crash or hang at any moment."""
    file = os.fdopen(descriptor, "wb", closefd=False)

    def send(message: Any) -> None:
        pickled = ForkingPickler.dumps(message)  # tools register reducers with it
        file.write(len(pickled).to_bytes(_SIZE_BYTES))
        file.write(pickled)
        file.flush()

    return send


class Receiver:
    """A probe sends a message at each launch, so one read takes in many."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._pending = descriptor, bytearray()
        self.small_in_a_row = 0  # messages

    def read(self) -> list[Any]:
        """The messages that this read completes. Raises EOFError once the worker has gone."""
        if not (data := os.read(self._descriptor, _READ_BYTES)):
            raise EOFError
        self._pending += data
        messages, start = [], 0
        with memoryview(self._pending) as pending:
            while True:
                body = start + _SIZE_BYTES
                size = int.from_bytes(pending[start:body])
                if size >= _SMALL_BYTES:
                    self.small_in_a_row = 0
                if (end := body + size) > len(pending):
                    break
                messages.append(pickle.loads(pending[body:end]))
                start, self.small_in_a_row = end, self.small_in_a_row + 1
        del self._pending[:start]
        return messages
