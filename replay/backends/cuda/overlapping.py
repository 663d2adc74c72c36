"""Launches for a replay that no probe watches. The next one is prepared while a kernel runs.

Only one kernel runs at a time, so a fault or a hang is still pinned on its launch.
"""

import ctypes
from collections.abc import Hashable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from offtrace.replay.backends.cuda.kernels import pointers_to
from offtrace.replay.backends.cuda.launches import Shape, writer_text
from offtrace.replay.backends.cuda.state import State
from offtrace.replay.engine.heartbeat import CURRENT_CALL, LAUNCHES
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.api.cuda.launches import SHAPE
from offtrace.tracer.trace.call import Call

_MOST_PREPARED = 1 << 14
_sizes_of = itemgetter(*SHAPE)


class _Prepared(NamedTuple):
    """The driver copies the arguments at a launch, so one buffer serves all of them."""

    arguments: memoryview
    words: memoryview
    launch_parameters: tuple[Any, ...]


class Overlapping:
    def __init__(self, s: State) -> None:
        self._s, self._heartbeat = s, s.run.heartbeat
        self._prepared: dict[Hashable, _Prepared] = {}
        self.running: Call | None = None

    def forget_kernels(self) -> None:
        """A recorded handle now stands for another kernel."""
        self._prepared.clear()

    def _prepare(self, call: Call, context: int, size: int) -> _Prepared:
        kernels, shape = self._s.kernels, Shape.of(call)
        kernel = kernels.get(call.args["f"], context)
        kernels.allow(kernel, shape.sizes[-1], has_clusters=shape.has_clusters)
        buffer = np.zeros(size, np.uint8)
        config, pointers = ctypes.byref(shape.config()), pointers_to(buffer.ctypes.data, kernel)
        words = buffer.data[: size // 8 * 8].cast("Q")
        return _Prepared(buffer.data, words, (config, kernel.handle, pointers, None))

    def launch(self, call: Call, arguments: notes.Arguments) -> None:
        s, args, data = self._s, call.args, bytes(arguments["data"])
        shape = tuple(args["config"]) if "config" in args else _sizes_of(args)
        key = call.function, args["f"], arguments["context"], len(data), shape
        if not (prepared := self._prepared.get(key)):
            if len(self._prepared) > _MOST_PREPARED:
                self._prepared.clear()
            prepared = self._prepared[key] = self._prepare(call, arguments["context"], len(data))
        prepared.arguments[:] = data
        given, has_global = s.memory.given(prepared.words)
        if has_global:
            prepared.arguments[:] = s.memory.globals.translated(np.frombuffer(data, np.uint8)).data
        writer = writer_text(call)
        self.wait()
        self._heartbeat[LAUNCHES] += 1
        s.driver.cuLaunchKernelEx(*prepared.launch_parameters)
        self.running, s.last_writer = call, writer
        for allocation in given:
            allocation.writer = writer

    def wait(self) -> None:
        if self.running:
            heartbeat = self._heartbeat
            current, heartbeat[CURRENT_CALL] = heartbeat[CURRENT_CALL], self.running.id
            self._s.driver.cuCtxSynchronize()
            heartbeat[CURRENT_CALL], self.running = current, None
