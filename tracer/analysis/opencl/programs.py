"""Programs, kernels, and the arguments that kernels had."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xxhash

from offtrace.tracer.analysis.opencl.signatures import Parameter, Signature, signature_in
from offtrace.tracer.analysis.scalars import scalar_text
from offtrace.tracer.analysis.work import Argument, Source, Steps
from offtrace.tracer.trace import packing
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob
from offtrace.tracer.trace.reader import Trace

SETTERS = ("clSetKernelArg", "clSetKernelArgSVMPointer")


@dataclass(slots=True)
class Program:
    made: int  # ids of calls: the texts stay in the file
    context: int
    digest: int | None  # of its source
    builds: list[int] = field(default_factory=list)
    parts: Sequence[int] = ()  # the programs that it was linked from


class Kernel(NamedTuple):
    name: str
    program: int
    made: int
    original: int = 0  # that it is a clone of


class Setting(NamedTuple):
    call: int
    value: Any
    size: int | None  # None for an SVM pointer


class Programs:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.programs: dict[int, Program] = {}
        self.kernels: dict[int, Kernel] = {}
        self._texts = lru_cache(16)(self._read_text)
        self._signatures = lru_cache(1 << 12)(self._read_signature)
        self._last_settings = lru_cache(1 << 12)(self._read_last_settings)

    def add_program(self, call: Call) -> None:
        text = _text_of(call)
        digest = xxhash.xxh3_128_intdigest(packing.pack(text)) if text else None
        parts = call.args.get("input_programs") or ()
        self.programs[call.result] = Program(call.id, call.args["context"], digest, parts=parts)

    def add_kernels(self, call: Call) -> None:
        original = call.args.get("source_kernel", 0)
        known = self.kernels.get(original)
        program = known.program if known else call.args.get("program", 0)
        for note in call.notes("kernel"):
            self.kernels[note["object"]] = Kernel(note["name"], program, call.id, original)

    def signature(self, kernel_id: int) -> Signature:
        kernel = self.kernels.get(kernel_id)
        return self._signatures(kernel.program, kernel.name) if kernel else Signature()

    def _read_signature(self, program: int, name: str) -> Signature:
        return signature_in(self._texts(program), name)

    def _read_text(self, program_id: int) -> str:
        program = self.programs.get(program_id)
        if not program:
            return ""
        parts = (part for part in program.parts if part < program_id)
        return _text_of(self._trace.call(program.made)) or "\n".join(map(self._texts, parts))

    def source(self, call: Call) -> Source | None:
        kernel_id = call.args.get("kernel") or (call.result if call.note("kernel") else 0)
        kernel = self.kernels.get(kernel_id)
        program_id = kernel.program if kernel else call.args.get("program", call.result)
        program = self.programs.get(program_id) if type(program_id) is int else None
        if not program or not (kernel or "Program" in call.function):
            return None
        builds = [build for build in program.builds if build <= call.id] or program.builds[:1]
        build = self._trace.call(builds[-1]) if builds else call
        return Source(
            title=self._trace.table.object_name(program_id),
            text=self._texts(program_id),
            line=self.signature(kernel_id).line,
            options=build.args.get("options") or "",
            log="\n".join(note["text"] for note in build.notes("log")),
        )

    def arguments(self, launch: Call) -> Steps[list[Argument]]:
        """Looks back from the launch for the last setting of each."""
        kernel_id, before = launch.args["kernel"], launch.id
        parameters = self.signature(kernel_id).parameters
        settings: dict[int, Setting] = {}
        while kernel := self.kernels.get(kernel_id):
            for number, place in reversed(list(enumerate(self._trace.index.blocks))):
                if place.first_call >= before:
                    continue
                following = self._trace.index.blocks[number + 1 : number + 2]
                whole = bool(following) and following[0].first_call <= before
                found = self._last_settings(number, kernel_id, None if whole else before)
                settings = found | settings
                if place.first_call <= kernel.made or 0 < len(parameters) <= len(settings):
                    break
                yield
            kernel_id, before = kernel.original, kernel.made
        count = max(len(parameters), max(settings, default=-1) + 1)
        unknown = [None] * (count - len(parameters))
        return [
            _argument(self._trace, index, parameter, settings.get(index))
            for index, parameter in enumerate([*parameters, *unknown])
        ]

    def _read_last_settings(
        self, number: int, kernel_id: int, before: int | None
    ) -> dict[int, Setting]:
        batch = Batch(self._trace, number)
        found: list[tuple[int, Setting]] = []
        for name in batch.groups.keys() & SETTERS:
            group = batch.groups[name]
            chosen = group.succeeded & (np.array(group["kernel"]) == kernel_id)
            rows = np.flatnonzero(chosen if before is None else chosen & (group.ids < before))
            last = dict(
                zip(np.array(group["arg_index"])[rows].tolist(), rows.tolist(), strict=True)
            )
            for index, row in last.items():
                size = group["arg_size"][row] if name == "clSetKernelArg" else None
                found.append((index, Setting(int(group.ids[row]), group["arg_value"][row], size)))
        return dict(sorted(found, key=lambda item: item[1].call))


def _text_of(call: Call) -> str:
    return "".join(text for text in call.args.get("strings") or () if isinstance(text, str))


def _argument(
    trace: Trace, index: int, parameter: Parameter | None, setting: Setting | None
) -> Argument:
    name, type_ = parameter[:2] if parameter else (f"argument {index}", "")
    if not setting:
        return Argument(name, "not set", type_)
    call, value, size = setting
    if size is None:
        return Argument(name, hex(value), type_, call=call)
    if isinstance(value, list):
        named = trace.table.object_name(value[0])
        return Argument(name, named, type_, named, call)
    if not isinstance(value, bytes | Blob):
        is_local = "local" in type_ or not type_
        return Argument(name, f"{size} bytes, local" if is_local else "NULL", type_, call=call)
    dtype = parameter.dtype if parameter and "*" not in type_ else ""
    return Argument(name, scalar_text(bytes(value), dtype), type_, call=call)
