"""The state of a whole trace, and the effects by which each call changes it."""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from offtrace.tracer.api import effects as declared
from offtrace.tracer.model.api_model import ApiModel, Handler
from offtrace.tracer.model.arguments import BINDS
from offtrace.tracer.model.cuda import CudaModel
from offtrace.tracer.model.declared import effects_of, functions_with
from offtrace.tracer.model.effects import FROM_DEVICE, ON_DEVICE, TO_DEVICE, Effect, Transfers
from offtrace.tracer.model.loops import kernel_rows, thinned
from offtrace.tracer.model.omp.model import OmpModel
from offtrace.tracer.model.opencl.model import OpenCLModel
from offtrace.tracer.trace.batch import Batch, Group
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_MODELS: dict[str, type[ApiModel]] = {"opencl": OpenCLModel, "omp": OmpModel, "cuda": CudaModel}
_ENQUEUES, _BUILDS = functions_with(declared.Enqueue), functions_with(declared.Build)
# These are most of a long trace, so `scan` makes no `Call` of them.
_IN_LOOPS = {*functions_with(declared.Launch), *(n for n, bind in BINDS.items() if bind.size)}
_LOOP_CALLS = 8  # between two other calls, from which on thinning pays


class Detail(Enum):
    TOTALS = auto()  # no launches, and plain transfers come as columns
    CHANGES = auto()  # launches are left out where they use only what their neighbours use
    ALL = auto()


class Model:
    """Give it all calls in their order, either one by one or batch by batch.

    The state changes as the effects are iterated, so it is always as of the effect in hand.
    """

    def __init__(self, trace: Trace, detail: Detail = Detail.ALL) -> None:
        self._detail, table = detail, trace.table
        self.apis = {
            api: _MODELS.get(api, ApiModel)(trace, with_launches=detail != Detail.TOTALS)
            for api in dict.fromkeys(table.apis)
        }
        for api in self.apis.values():
            api.with_repeats = detail == Detail.ALL
        self._api_of = {
            f.name: self.apis[api] for f, api in zip(table.functions, table.apis, strict=True)
        }
        self._plans: dict[str, list[tuple[Handler, declared.Effect]]] = {
            name: [(handle, each) for each in effects_of(name) if (handle := api.handler(each))]
            for name, api in self._api_of.items()
        }

    def api_of(self, function: str) -> ApiModel:
        return self._api_of[function]

    def effects(self, call: Call) -> Iterator[Effect]:
        """A call that failed or never returned has none, but a failed build keeps its log."""
        succeeded = not call.status and call.duration_ns is not None
        if not call.inner and (succeeded or call.function in _BUILDS):
            for handle, effect in self._plans[call.function]:
                yield from handle(call, effect)

    def scan(self, batch: Batch) -> Iterator[Effect]:
        """The effects of a batch's calls, several times quicker than call by call."""
        handled, loops = np.zeros(len(batch.columns.id), bool), []
        for name, group in batch.groups.items():
            if self._detail == Detail.TOTALS and (transfers := _in_bulk(batch, group)):
                yield transfers
            elif self._plans[name] and name in _IN_LOOPS:
                loops.append(group)
            elif self._plans[name]:
                handled[group.positions[group.succeeded | (name in _BUILDS)]] = True
        barriers, rows = batch.columns.id[handled], kernel_rows(loops)
        if self._detail == Detail.CHANGES and len(rows) > _LOOP_CALLS * (len(barriers) + 1):
            rows = thinned(rows, barriers)
        ahead, done = rows.tolist(), 0
        follow = self._api_of[loops[0].function.name].follow_loop if loops else lambda _: ()
        stops = np.searchsorted(rows[:, 0], barriers).tolist()
        for call, stop in zip(batch.calls(np.flatnonzero(handled)), stops, strict=True):
            if stop > done:
                yield from follow(ahead[done:stop])
                done = stop
            for handle, effect in self._plans[call.function]:
                yield from handle(call, effect)
        yield from follow(ahead[done:])


def _in_bulk(batch: Batch, group: Group) -> Transfers | None:
    """For a function that only moves bytes of buffers."""
    match effects_of(group.function.name)[-1:]:
        case [declared.Copy(declared.Host(), declared.Span(size=size))]:
            direction = TO_DEVICE
        case [declared.Copy(declared.Span(size=size), declared.Host())]:
            direction = FROM_DEVICE
        case [declared.Copy(declared.Span(), declared.Span(size=size))]:
            direction = ON_DEVICE
        case [declared.Fill(declared.Span(size=size))]:
            direction = ON_DEVICE
        case _:
            return None
    real = group.succeeded & ~batch.synthetic[group.positions]
    blocking = _ENQUEUES[group.function.name].blocking
    waits = np.array(group[blocking], bool) if blocking else False
    waited = np.where(waits, batch.columns.duration_ns[group.positions], -1)
    sizes = np.array(group[size], np.uint64).view(np.int64)
    return Transfers(direction, group.ids[real], sizes[real], waited[real])
