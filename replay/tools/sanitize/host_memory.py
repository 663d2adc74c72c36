"""The rules about the host memory that OpenCL commands use. They share one pass over the trace."""

import numpy as np

from offtrace.replay.tools.sanitize.host_races import HostRaces
from offtrace.replay.tools.sanitize.session import Session
from offtrace.replay.tools.sanitize.unsent import UnsentData
from offtrace.tracer.analysis.check import first_gap
from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl import OPENCL
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.model.model import Model
from offtrace.tracer.model.order import Order
from offtrace.tracer.model.snapshots import has_snapshot
from offtrace.tracer.trace.batch import Group, batches
from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation

_ENQUEUES, _COPIES = functions_with(declared.Enqueue), functions_with(declared.Copy)
_MAPS = functions_with(declared.Map)
_FUNCTIONS = frozenset(function.name for function in OPENCL.functions)


def check_host_memory(session: Session) -> None:
    trace = session.trace
    groups = (group for batch in batches(trace) for group in batch.groups.values())
    if any(map(_leaves_host_memory_in_use, groups)):
        is_whole = not has_snapshot(trace)
        for process in trace.index.processes:
            _check(session, process, is_whole=is_whole)


def _leaves_host_memory_in_use(group: Group) -> bool:
    """After the call has returned."""
    name = group.function.name
    if name not in _FUNCTIONS:
        return False
    if name in _COPIES and (blocking := _ENQUEUES[name].blocking):
        return not np.array(group[blocking], bool).all()
    if "host_ptr" in group.function.params:
        return any(flags & CL["CL_MEM_USE_HOST_PTR"] for flags in group["flags"])
    return name in _MAPS


def _check(session: Session, process: int, *, is_whole: bool) -> None:
    """It stops at a gap, since a call that the trace lacks may be a wait."""
    trace, order, stop = session.trace, Order(), first_gap(session.trace)
    model, is_watched = Model(trace), bool(trace.meta.get("sanitize")) and is_whole
    races, unsent = HostRaces(session, is_watched), UnsentData(session, process, is_watched)
    blocks, has_native_kernels = model.api_of("clFinish").blocks, False
    for point, item in trace.steps(process):
        if isinstance(item, Annotation):
            races.see(item.notes)
            order.step(point, item)
            continue
        if item.id >= stop:
            break
        if point & ENTERS:
            races.see(item.entry_notes)
            unsent.see(item.entry_notes)
        command = order.step(point & ENTERS, item) if point & ENTERS else None
        if point & ENTERS and item.function in _FUNCTIONS and not item.inner:
            unsent.add(item, command, list(model.effects(item)))
            has_native_kernels |= "user_func" in item.args
            if command and not item.synthetic:
                source = (item.note(notes.INPUT) or {"address": 0})["address"]
                is_shared = unsent.lends(source) or bool(blocks.find(process, source))
                races.add(item, command, is_shared or has_native_kernels)
        if point & RETURNS:
            races.see(item.return_notes)
            order.step(RETURNS, item)
            unsent.see(item.return_notes)
    else:
        if is_whole and trace.ending_of(process) == "exit" and not trace.index.exit_status:
            races.finish()
    unsent.report()
