"""Lends the replay's objects to C for a run, and takes them back as Python would have left them."""

import ctypes
from collections.abc import Collection, Sequence
from typing import Any

from offtrace.replay.backends.opencl import contents, queries
from offtrace.replay.backends.opencl.driver import FUNCTIONS, RefusedError, encoded
from offtrace.replay.backends.opencl.executor import LiveExecutor
from offtrace.replay.backends.opencl.lowering.executor import Result
from offtrace.replay.backends.opencl.lowering.lowering import Lowering
from offtrace.replay.backends.opencl.native.plans import plan_of_annotations, plans_of_calls
from offtrace.replay.backends.opencl.objects import (
    Event,
    Kernel,
    KernelWrite,
    LivePlace,
    Memory,
    Object,
    OwnEvent,
    Part,
    Program,
    Queue,
    Store,
)
from offtrace.replay.backends.opencl.parameters import Parameters
from offtrace.replay.backends.opencl.recorded import captured, own_note
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.native import layout as c
from offtrace.replay.engine.native.blocks import Plans
from offtrace.replay.engine.native.layout import Effect, Issuer, Loan, Signature, Source, Template
from offtrace.replay.engine.native.runs import NativeRuns
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.arguments import Argument
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.decoder import CallColumns

_NO_QUEUE = 1  # the id of none


class OpenclRuns(NativeRuns):
    def __init__(
        self, s: State, lowering: Lowering, live: LiveExecutor, barred: Collection[str]
    ) -> None:
        run, calls = s.run, {n: plan for n, plan in plans_of_calls(s).items() if n not in barred}
        super().__init__(run.trace, run.heartbeat, Plans(run.trace, calls, plan_of_annotations()))
        self._s, self._lowering, self._live = s, lowering, live
        self._poison = ctypes.create_string_buffer(bytes([s.run.poison]) * 4)
        self._lent: dict[int, Object] = {}
        self._signatures: list[Parameters] = []  # by their numbers in C
        self._arrays: list[object] = []  # that the loans point to

    def set_up(self, issuer: Issuer) -> None:
        fill, wait, retain = (
            self._s.cl.address_of(name) or 0
            for name in ("clEnqueueFillBuffer", "clWaitForEvents", "clRetainEvent")
        )
        start = fill, Source.QUEUE, Source.SUBJECT, ctypes.addressof(self._poison)
        issuer.poison_bytes, issuer.poison_words = (
            Template.of(*start, size, 0, Source.SUBJECT_SIZE) for size in (1, 4)
        )
        issuer.wait = Template.of(wait, 1, Source.SUBJECT_ADDRESS)
        issuer.hold = Template.of(retain, Source.SUBJECT)

    def may_transfer(self) -> bool:
        return not (self._lowering.completions.pending or self._s.host.mapped)

    def take_mapping(self, row: c.Row, live: int) -> None:
        plan = row.plan[0]
        memory, start, size = (row.arguments[at] for at in (plan.subject, plan.detail, plan.size))
        part = Part(self._s.objects[memory], (start, start + size))
        place = LivePlace(Region(live, size), part=part)
        self._lowering.transfers.adopt_mapping(
            self._s.run.process, memory, Region(row.result, size), place
        )

    def failed(self, call: Call, status: int) -> None:
        try:
            if FUNCTIONS[call.function].role != "query":
                raise RefusedError(status)
            queries.handler_of(FUNCTIONS[call.function])(self._s, call)  # it may be harmless
        except RefusedError as refusal:
            self._live.report(call, refusal)

    def differed(self, call: Call, found: int) -> None:
        note = captured(own_note(call, notes.OUTPUT))
        place, origin = Region(found, call.args["size"]), self._live.origin(call, Region.of(note))
        self._live.compare([Result(call.id, note, LivePlace(place), origin, None)])

    def lend(self, loan: Loan) -> None:
        try:
            lent = self._lent[loan.id] = self._s.objects[loan.id]
        except UnreplayableError:
            return
        loan.handle, loan.references = lent.handle, lent.references
        if type(lent) is Memory:
            self._lend_memory(loan, lent)
        elif type(lent) is Kernel:
            self._lend_kernel(loan, lent)
        elif type(lent) is Event:
            loan.flags = c.ALIVE * lent.has_callback
            loan.callbacks = self._lowering.completions.callbacks_to_come(loan.id)
        else:
            loan.flags = c.PYTHON_RELEASES | c.IN_ORDER * (type(lent) is Queue and lent.in_order)
            if type(lent) is Queue:
                self._s.used_queues.add(loan.id)
            elif type(lent) is Program:
                loan.signature = self._signatures_of(lent.parameters)

    def _lend_memory(self, loan: Loan, memory: Memory) -> None:
        s, store = self._s, memory.store
        is_plain = not (memory.pixels or store.has_views)
        may_transfer = (
            is_plain
            and store.writers.keys() <= {(0, memory.size)}
            and not s.run.read_backs.must_see(memory.name)
        )
        loan.size, loan.flags = memory.size, (
            c.IS_MEMORY
            | c.PYTHON_RELEASES * bool(s.host.mapped)
            | c.PYTHON_TRANSFERS * (not may_transfer)
            | c.FRESH * (store.fresh and is_plain)
            | c.POISONED * store.poisoned
            | c.HAS_WRITER * bool(store.writers and contents.last_writer(memory, None))
        )  # fmt: skip
        if store.poisoning:
            queue = store.poisoning[0]
            is_queue = type(queue) is Queue and queue.maker
            loan.poisoned_on = queue.maker.result if is_queue and queue.maker else _NO_QUEUE
        elif store.fresh and not is_plain:
            loan.poisoned_on = _NO_QUEUE

    def _lend_kernel(self, loan: Loan, kernel: Kernel) -> None:
        loan.signature = self._signatures_of({"": kernel.parameters})
        settings = (c.Setting * (len(kernel.parameters) + 1))()
        for index, argument in kernel.arguments.items():
            if type(value := argument.value) is not list:
                continue
            if index not in kernel.parameters:
                return
            if value[0] & 0xFF in self._s.objects.memory_kinds:
                settings[index].object = value[0]
        self._arrays.append(settings)
        loan.settings = ctypes.cast(settings, ctypes.POINTER(c.Setting))

    def _signatures_of(self, kernels: dict[str, Parameters]) -> Any:
        signatures = (Signature * (len(kernels) + 1))()
        for at, (name, parameters) in enumerate(kernels.items()):
            flags, number = bytes(parameters.flags), len(self._signatures)
            signatures[at] = Signature(encoded(name), flags, len(parameters), number)
            self._signatures.append(parameters)
        self._arrays.append(signatures)
        return ctypes.cast(signatures, ctypes.POINTER(Signature))

    def take_back(self, loans: Sequence[Loan], calls: CallColumns) -> None:
        objects = self._lent
        for loan in loans:
            if loan.maker:
                objects[loan.id] = self._s.objects[loan.id] = self._made(loan, loan.maker[0])
            if type(lent := objects.get(loan.id)) is Kernel:
                _take_settings(loan, lent)
            elif type(lent) is Event:
                self._take_callbacks(loan, lent)
        memory = [(loan, lent) for loan in loans if type(lent := objects.get(loan.id)) is Memory]
        # Sub-buffers share their writers, which are kept in order.
        memory.sort(key=lambda each: each[0].writer[0].call if each[0].writer else -1)
        for each in memory:
            self._take_contents(*each, calls)
        for loan in loans:
            if (lent := objects.get(loan.id)) and loan.references != lent.references:
                self._count(loan.id, lent, loan.references - lent.references)
        self._lent, self._signatures, self._arrays = {}, [], []

    def _made(self, loan: Loan, row: c.Row) -> Object:
        s, plan = self._s, row.plan[0]
        if plan.effect == Effect.INSTANTIATE:
            program, arguments = s.objects[row.arguments[0]], s.kernel_arguments.of[loan.id]
            return Kernel(loan.handle, program, self._parameters_of(loan), arguments)
        if plan.effect != Effect.ALLOCATE:
            return Event(loan.handle, s.objects[row.arguments[plan.queue]])
        context, flags = row.arguments[:2]
        name, read_only = s.run.trace.table.object_name(loan.id), flags & CL["CL_MEM_READ_ONLY"]
        return Memory(
            loan.handle, name, s.objects[context], Store(fresh=True), loan.size,
            read_only=bool(read_only), key=loan.id,
        )  # fmt: skip

    def _parameters_of(self, loan: Loan) -> Parameters:
        return self._signatures[int(loan.signature[0].number)]

    def _take_callbacks(self, loan: Loan, event: Event) -> None:
        s, completions = self._s, self._lowering.completions
        if loan.flags & c.HELD:
            event.has_callback = True
            s.notified.append(OwnEvent(s.cl, event.handle, event))
        more = loan.callbacks - completions.callbacks_to_come(loan.id)
        for _ in range(more):
            completions.watch(loan.id)
        for _ in range(-more):
            completions.notify(loan.id)

    def _take_contents(self, loan: Loan, memory: Memory, calls: CallColumns) -> None:
        s, store, flags = self._s, memory.store, loan.flags
        if store.fresh and not flags & c.FRESH and loan.poisoned_on != _NO_QUEUE:
            store.fresh, store.poisoned = False, bool(flags & c.POISONED)
            if loan.poisoned_on and loan.references:
                contents.follow_poison(s, memory, s.objects[loan.poisoned_on])
        if flags & c.OVERWRITTEN:
            store.writers = {}
        if loan.writer:
            call = loan.writer[0].call
            at, parameter = call - calls.id[0], self._parameters_of(loan)[loan.writer_parameter]
            kernel, launch = s.run.trace.labels.get(calls.label[at]), int(calls.launch[at])
            if not (parameter.is_constant and contents.last_writer(memory, None)):
                contents.add_writer(memory, None, KernelWrite(kernel, launch, call, parameter))
        if flags & c.COMPARED:
            s.run.read_backs.matched(memory.name, str(contents.last_writer(memory, None)))

    def _count(self, object_id: int, counted: Object, change: int) -> None:
        s, step = self._s, 1 if change > 0 else -1
        for _ in range(abs(change)):
            (s.objects.retain if step > 0 else s.objects.release)(object_id)
            if type(counted) is Kernel:
                s.kernel_arguments.count(object_id, step)
            elif type(counted) is Memory:
                self._lowering.transfers.count_reference(object_id, step)


def _take_settings(loan: Loan, kernel: Kernel) -> None:
    for index in range(len(kernel.parameters) if loan.settings else 0):
        if row := loan.settings[index].row:
            call, named, (size, address) = row[0].call, row[0].named, row[0].arguments[2:4]
            value = ctypes.string_at(address, size) if address else None
            kernel.arguments[index] = Argument(call, [named, value] if named else value, size)
