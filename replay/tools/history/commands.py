"""`history`, `dataflow` and `Debugger`, for the commands and for scripts."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.runner import require_data
from offtrace.replay.tools.arguments import (
    Progress,
    TraceOrPath,
    no_progress,
    opened,
    options_from,
)
from offtrace.replay.tools.history.checkpoint_probe import Declared
from offtrace.replay.tools.history.checkpoints import Snapshot
from offtrace.replay.tools.history.dataflow import Dataflow, dataflow_of
from offtrace.replay.tools.history.element import History, Tracking
from offtrace.replay.tools.history.flow import Flow, Part
from offtrace.replay.tools.history.inspector import Inspector
from offtrace.replay.tools.history.shapes import element_at, parsed_place, shape_of
from offtrace.replay.tools.history.watch_plan import Spot
from offtrace.tracer.analysis.contents import likely_dtype
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import finished

_SAMPLE_BYTES = 1 << 16  # from which a type is guessed


@dataclass(frozen=True)
class Buffer:
    """The arrays are read-only. An image's shape is (rows, pixels, channels)."""

    object: str
    argument: str
    before: NDArray[Any]
    after: NDArray[Any]


class Debugger:
    """Keeps a replay and its checkpoints, so that launches near each other cost little.

    This runs the code that the trace holds.
    """

    def __init__(
        self, path: TraceOrPath, *, device: str | int | None = None, timeout: float | None = None
    ) -> None:
        self._options = options_from(device, timeout=timeout)
        with contextlib.ExitStack() as stack:
            trace = stack.enter_context(opened(path))
            require_data(trace)
            self._flow = Flow(trace)
            finished(self._flow.run())
            self._inspector = Inspector(self._flow, self._options)
            stack.callback(self._inspector.close)
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def buffers(self, launch: int, *, dtype: str | None = None) -> list[Buffer]:
        """All the memory that the launch can reach. `dtype` is for memory of unknown type."""
        call = self._flow.launch_call(launch).id
        snapshots = self._operands(call)
        self._require_sound(call)
        return [self._buffer(call, each, dtype) for each in snapshots]

    def buffer(self, object: str, launch: int, *, dtype: str | None = None) -> Buffer:
        """Any memory that exists at the launch, whether or not the launch uses it."""
        flow, call = self._flow, self._flow.launch_call(launch)
        parts = [part for part in flow.named(object) if flow.process_of(part) == call.process]
        part = next((part for part in parts if flow.exists(part.memory, call.id)), None)
        found = part and self._inspector.waited(lambda: self._inspector.snapshot(call.id, part))
        self._require_sound(call.id)
        if not found or found.after is None:
            raise OfftraceError(f"{object} is not on the device at launch {launch}")
        return self._buffer(call.id, found, dtype)

    def _require_sound(self, call: int) -> None:
        if gap := self._inspector.caveats.gap(call):
            raise OfftraceError(gap)

    def _operands(self, call: int) -> list[Snapshot]:
        return self._inspector.waited(lambda: self._inspector.operands(call))

    def _buffer(self, call: int, seen: Snapshot, default: str | None) -> Buffer:
        declared = self._inspector.checkpoints.declared.get(seen.part, Declared())
        argument, layout = finished(shape_of(self._flow, seen.part, call, *declared))
        dtype = np.dtype(layout.dtype or default or "uint8")

        def array(data: Bytes | None) -> NDArray[Any]:
            assert data is not None
            values = data[: len(data) // dtype.itemsize * dtype.itemsize].view(dtype)
            if seen.part.memory.key not in self._flow.images:
                return values
            sides = *[layout.rows] * bool(layout.rows), layout.width, len(layout.channels)
            return values.reshape(-1, *sides)

        return Buffer(
            seen.part.name, argument or seen.argument, *map(array, (seen.before, seen.after))
        )

    def dataflow(self, launch: int) -> Dataflow:
        """The commands whose results the launch reads, and those that read its own."""

        @cache  # an OpenMP launch may reach every block, and each asks about the same launches
        def changes(call: int) -> list[Part] | None:
            with contextlib.suppress(OfftraceError):
                return [each.part for each in self._operands(call) if each.is_changed]
            return None

        def changed(call: int, part: Part) -> bool | None:
            parts = changes(call)
            return None if parts is None else any(each.overlaps(part) for each in parts)

        call = self._flow.launch_call(launch).id
        self._operands(call)
        return dataflow_of(self._flow, call, changed)

    def history(
        self,
        object: str,
        element: int | str | Sequence[int],
        *,
        dtype: str | None = None,
        on_progress: Progress = no_progress,
    ) -> History:
        """`element` is an index, or a pixel's x and y."""
        flow, parts = self._flow, self._flow.named(object)
        place = parsed_place(element) if isinstance(element, str) else np.ravel(element).tolist()
        layout, notes = self._layout(parts, options_from(dtype=dtype).tolerance.dtype)
        size = np.dtype(layout.dtype).itemsize
        largest = max(part.size for part in parts)
        offset = element_at(layout, tuple(place), largest // size, object) * size
        size *= len(layout.channels) if len(place) > 1 else 1
        spots = [Spot(part, offset, size) for part in parts if offset + size <= part.size]
        found = Tracking(flow, spots, layout).run(self._options, on_progress)
        found.notes += notes
        return found

    def _layout(self, parts: Sequence[Part], dtype: str | None) -> tuple[Layout, list[str]]:
        """With a note if the type is a guess."""
        flow = self._flow
        part = next((each for each in parts if flow.nearest_launch(each, 0) is not None), parts[0])
        layout = finished(shape_of(flow, part, 0, dtype)).layout
        if dtype or layout.dtype:
            return Layout(dtype) if dtype and dtype != layout.dtype else layout, []
        call = flow.nearest_launch(part, 0)
        writes = (m.call for use in flow.uses(part) for m in flow.moves(use) if m.region)
        call = next(writes, flow.uses(part)[0]) if call is None else call
        sample = replace(part, size=min(part.size, _SAMPLE_BYTES))
        found = self._inspector.waited(lambda: self._inspector.snapshot(call, sample))
        if declared := self._inspector.checkpoints.declared.get(part):
            return finished(shape_of(flow, part, 0, *declared)).layout, []
        guess = likely_dtype(b"" if found.after is None else found.after)
        return Layout(guess), [f"the type {guess} is a guess; --dtype names another"]


def history(
    path: TraceOrPath,
    object: str,
    element: int | str | Sequence[int],
    *,
    dtype: str | None = None,
    device: str | int | None = None,
    timeout: float | None = None,
    on_progress: Progress = no_progress,
) -> History:
    """Each command that changed one element, following copies back to where the value was made.

    `object` is as in `dump`. This runs the code that the trace holds.
    """
    with Debugger(path, device=device, timeout=timeout) as debugger:
        return debugger.history(object, element, dtype=dtype, on_progress=on_progress)
