"""SVM and USM. shared_memory.h stands in for the kinds that the reader's device lacks."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from offtrace.replay.backends.opencl.recorded import is_host_visible, is_usm
from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.region import Region
from offtrace.tracer.api import effects
from offtrace.tracer.api.opencl.constants import CL, INDIRECT_ACCESS
from offtrace.tracer.model.declared import as_list
from offtrace.tracer.trace.call import Call

_HEADER = Path(__file__).with_name("shared_memory.h")
_OF_USM = (*INDIRECT_ACCESS, CL["CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL"])


class SharedMemoryWriter:
    def __init__(self, out: Statements) -> None:
        self._out, self._program = out, out.program
        self._windows: dict[int, Span] = {}  # by recorded address
        self._host_visible: set[int] = set()
        self._has_usm_settings = False

    def allocate(self, effect: effects.Allocate, call: Call) -> None:
        if not (address := call.result):
            return
        self._program.include(_HEADER)
        name, size = self._program.declare("char *", f"svm{call.id}"), call.args[effect.size]
        text = self._out.expression(call, as_function="" if is_usm(call) else "svm_alloc")
        self._program.add(f"CREATE({name} = {text})")
        self._windows[address] = self._program.open_window(address, size, name, stored=True)
        if is_host_visible(call):
            self._host_visible.add(address)

    def free(self, effect: effects.Free, call: Call) -> None:
        self._out.issue(call)
        for address in as_list(call.args[effect.addresses]):
            if window := self._windows.pop(address, None):
                self._program.add(f"forget_svm({self._program.pointer(address)})")
                self._program.close_window(window)
                self._host_visible.discard(address)

    def configure(self, effect: effects.Configure, call: Call) -> None:
        if call.args[effect.name] not in _OF_USM:
            self._out.issue(call)
            return
        self._program.include(_HEADER)
        self._has_usm_settings = True
        self._program.add(f"CHECK({self._out.expression(call, as_function='set_usm_info')})")

    def before_launch(self, call: Call) -> None:
        if self._has_usm_settings:
            self._program.add(f"declare_svm({self._out.handle(call.args['kernel'])})")

    def is_host_visible(self, region: Region) -> bool:
        span = self._program.relocated.find(region.address)
        return bool(span and span.recorded in self._host_visible)

    @contextlib.contextmanager
    def host_access(self, region: Region) -> Iterator[None]:
        if not self.is_host_visible(region):
            yield
            return
        start = self._program.pointer(region.address, region.extent)
        self._program.add(f"begin_access({start}, {c.number(region.extent)})")
        yield
        self._program.add(f"end_access({start})")
