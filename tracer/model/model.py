"""The state of a whole trace, and the effects by which each call changes it."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice

import numpy as np

from offtrace.tracer.api import effects as declared
from offtrace.tracer.model.api_model import ApiModel, Handler
from offtrace.tracer.model.cuda import CudaModel
from offtrace.tracer.model.declared import effects_of, functions_with
from offtrace.tracer.model.effects import FROM_DEVICE, ON_DEVICE, TO_DEVICE, Effect, Transfers
from offtrace.tracer.model.loops import is_in_loops
from offtrace.tracer.model.omp.model import OmpModel
from offtrace.tracer.model.opencl.builds import MAKE_KERNELS
from offtrace.tracer.model.opencl.model import OpenCLModel
from offtrace.tracer.trace.batch import Batch, Group
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_MODELS: dict[str, type[ApiModel]] = {"opencl": OpenCLModel, "omp": OmpModel, "cuda": CudaModel}
_ENQUEUES, _BUILDS = functions_with(declared.Enqueue), functions_with(declared.Build)


class Detail(Enum):
    TOTALS = auto()  # no kernels or launches, and plain transfers come as columns
    OBJECTS = auto()  # the same effects, but it knows the kernels
    CHANGES = auto()  # launches that follow one another may be merged, or left out if they repeat
    ALL = auto()


class Model:
    """Give it all calls in their order, either one by one or batch by batch.

    The state changes as the effects are iterated, so it is always as of the effect in hand.
    """

    def __init__(self, trace: Trace, detail: Detail = Detail.ALL) -> None:
        self._detail, table = detail, trace.table
        self._only_totals = detail in (Detail.TOTALS, Detail.OBJECTS)
        self.apis = {
            api: _MODELS.get(api, ApiModel)(trace, with_launches=not self._only_totals)
            for api in dict.fromkeys(table.apis)
        }
        for api in self.apis.values():
            api.with_repeats = detail == Detail.ALL
        self._opencl = next((a for a in self.apis.values() if isinstance(a, OpenCLModel)), None)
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
            opencl = self._opencl if self._api_of[name] is self._opencl else None
            if self._only_totals and (transfers := _in_bulk(batch, group)):
                yield transfers
            elif not self._plans[name]:
                continue
            elif opencl and name in MAKE_KERNELS:
                if self._detail != Detail.TOTALS:  # ahead of time, which no earlier call can tell
                    opencl.builds.add_kernels(group)
            elif opencl and is_in_loops(effects_of(name)):
                loops.append(group)  # these are most of a long trace
            else:
                handled[group.positions[group.succeeded | (name in _BUILDS)]] = True
        barriers, opencl = batch.columns.id[handled], self._opencl
        rows = opencl.loop_rows(batch, loops, barriers) if opencl and loops else np.empty((0, 4))
        ahead, plans = zip(*rows.T.tolist(), strict=True), self._plans
        counts = np.diff(np.searchsorted(rows[:, 0], barriers), prepend=0).tolist()
        for call, count in zip(batch.calls(np.flatnonzero(handled)), counts, strict=True):
            if count and opencl:
                yield from opencl.follow_loop(islice(ahead, count))
            for handle, effect in plans[call.function]:
                yield from handle(call, effect)
        if opencl:
            yield from opencl.follow_loop(ahead)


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
    waits = group.parameter(blocking).array(bool) if blocking else False
    waited = np.where(waits, batch.columns.duration_ns[group.positions], -1)
    sizes = group.parameter(size).array(np.uint64).view(np.int64)
    return Transfers(direction, group.ids[real], sizes[real], waited[real])
