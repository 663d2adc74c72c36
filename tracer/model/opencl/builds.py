"""Programs and kernels: what each was made from, and which build made it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Build, Clone, Code, Create, Export, Specialize
from offtrace.tracer.api.opencl.notes import KERNEL
from offtrace.tracer.model.declared import as_list, functions_with, value_of
from offtrace.tracer.model.opencl.signatures import KernelSignature, signature_in
from offtrace.tracer.trace.batch import Group
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

CODES, BUILDS = functions_with(Code), functions_with(Build)
_CLONES, _SPECIALIZATIONS = functions_with(Clone), functions_with(Specialize)
_KERNEL_MAKERS = {name for name, made in functions_with(Create).items() if made.kind == "kernel"}
MAKE_KERNELS = _KERNEL_MAKERS - _CLONES.keys()  # from a program
FUNCTIONS = frozenset((*CODES, *BUILDS, *_SPECIALIZATIONS, *_KERNEL_MAKERS))


@dataclass(slots=True)
class Program:
    """It holds the ids of calls, so that the texts stay in the file."""

    made: int
    context: int
    parts: Sequence[int] = ()  # the programs that it was linked from
    builds: list[int] = field(default_factory=list)  # the failed ones too; a link is one
    failed: set[int] = field(default_factory=set)
    specializations: list[int] = field(default_factory=list)


class Kernel(NamedTuple):
    name: str
    program: int
    made: int
    original: int = 0  # that it is a clone of


class Recipe(NamedTuple):
    source: str
    build: Call


class Builds:
    """Give it the calls of FUNCTIONS with `apply`, or let it read them with `advance`."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._read_to = trace, 0
        self.programs: dict[int, Program] = {}
        self.kernels: dict[int, Kernel] = {}
        self.source = lru_cache(16)(self._read_source)
        self.signature_of = lru_cache(1 << 12)(self._read_signature)

    def advance(self, stop: int) -> "Builds":
        """Reads the trace up to this call."""
        for call in self._trace.calls(self._read_to, stop, functions=FUNCTIONS):
            if not call.inner:
                self.apply(call)
        self._read_to = max(self._read_to, stop)
        return self

    def apply(self, call: Call) -> None:
        name, args = call.function, call.args
        if name in CODES and call.result:
            parts = as_list(args[CODES[name].value]) if CODES[name].form == "programs" else ()
            self.programs[call.result] = Program(call.id, args["context"], parts)
        if name in BUILDS and (program := self.programs.get(value_of(call, BUILDS[name].program))):
            program.builds.append(call.id)
            if call.status or call.duration_ns is None:
                program.failed.add(call.id)
        elif name in _SPECIALIZATIONS and not call.status:
            if program := self.programs.get(args[_SPECIALIZATIONS[name].program]):
                program.specializations.append(call.id)
        elif name in _KERNEL_MAKERS:
            original = args[_CLONES[name].kernel] if name in _CLONES else 0
            known = self.kernels.get(original)
            owner = known.program if known else args.get("program", 0)
            for note in call.notes(KERNEL):
                self.kernels[note["object"]] = Kernel(note["name"], owner, call.id, original)

    def add_kernels(self, group: Group) -> None:
        """As `apply` does, for those that succeeded among calls of one of MAKE_KERNELS."""
        columns = group.ids.tolist(), group["program"], group.succeeded.tolist(), group.notes()
        for made, program, succeeded, its_notes in zip(*columns, strict=True):
            for note in its_notes if succeeded else ():
                if KERNEL.matches(note):
                    self.kernels[note["object"]] = Kernel(note["name"], program, made)

    def build_of(self, program_id: int, before: int) -> Call | None:
        """The last build that succeeded before this call. For a kernel, pass its `made`."""
        if not (program := self.programs.get(program_id)):
            return None
        builds = [each for each in program.builds if each < before and each not in program.failed]
        return self._trace.call(builds[-1]) if builds else None

    def making(self, program_id: int, before: int) -> Iterator[Call]:
        """The calls that made and built a program, then those of its parts and its headers."""
        if not (program := self.programs.get(program_id)):
            return
        yield self._trace.call(program.made)
        yield from (self._trace.call(each) for each in program.specializations if each < before)
        if not (build := self.build_of(program_id, before)):
            return
        if build.id != program.made:
            yield build
        for part in (*program.parts, *as_list(build.args.get(BUILDS[build.function].headers))):
            yield from self.making(part, build.id)

    def _read_source(self, program_id: int) -> str:
        """A linked program has that of its parts."""
        if not (program := self.programs.get(program_id)):
            return ""
        parts = (part for part in program.parts if part < program_id)
        return source_in(self._trace.call(program.made)) or "\n".join(map(self.source, parts))

    def signature(self, kernel_id: int) -> KernelSignature:
        kernel = self.kernels.get(kernel_id)
        return self.signature_of(kernel.program, kernel.name) if kernel else KernelSignature()

    def _read_signature(self, program: int, name: str) -> KernelSignature:
        return signature_in(self.source(program), name)

    def recipe_for(self, load: Call) -> Recipe | None:
        """For a call that loads a binary: how the program built it, if the trace has that."""
        warning = load.note(notes.WARNING)
        return self._recipes.get(warning.get("unless", "")) if warning else None

    @cached_property
    def _recipes(self) -> dict[str, Recipe]:
        if not self._trace.facts(notes.PROVIDES):
            return {}
        whole, exports = Builds(self._trace).advance(len(self._trace)), functions_with(Export)
        return {
            fact["key"]: Recipe(source, build)
            for call in self._trace.calls(functions=exports)
            for fact in call.notes(notes.PROVIDES)
            if (
                build := whole.build_of(
                    program := call.args[exports[call.function].program], call.id
                )
            )
            and not whole.programs[program].parts
            and (source := whole.source(program))
        }


def source_in(maker: Call) -> str:
    """Empty unless the call makes a program from source."""
    code = CODES.get(maker.function)
    strings = maker.args[code.value] if code and code.form == "source" else ()
    return "".join(text for text in strings or () if isinstance(text, str))
