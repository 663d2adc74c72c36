"""Writes OpenMP's calls as the statements of a reproducer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from offtrace.replay.backends.omp import runtime, threads
from offtrace.replay.backends.omp.images import Library
from offtrace.replay.backends.omp.lowering import MapCall, region_of, routine_arguments
from offtrace.replay.backends.omp.repro.addresses import CAddresses
from offtrace.replay.backends.omp.repro.directives import title_of, write_directive
from offtrace.replay.backends.omp.sequencer import Sequencer
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program, shape_of
from offtrace.replay.engine.run import Probe
from offtrace.tracer.api import notes
from offtrace.tracer.api.effects import Allocate, Expose, Free
from offtrace.tracer.api.omp.notes import EXPOSED, THREAD
from offtrace.tracer.api.omp.versions import INTEL
from offtrace.tracer.model.omp.entries import Entry
from offtrace.tracer.model.omp.items import device_of
from offtrace.tracer.model.omp.table import Space
from offtrace.tracer.trace.call import Call

_PLAIN_PATH = re.compile(r"[\w/.+-]+", re.ASCII)  # that make and the shell leave alone


class OmpReproWriter(Sequencer):
    header: ClassVar[Path] = Path(__file__).with_name("offload.h")
    probes: ClassVar[Sequence[Probe]] = ()

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program, self._to = program, CAddresses(program)
        self._libraries: dict[int, str] = {}  # variables, by the recorded descriptor
        self._environment = threads.recorded_environment(program.trace)
        self._settings: set[str] = set()  # the statements that the last launch needed
        for name, value in self._environment.items():
            if (line := f'setenv("{name}", {c.string(value)}, 0);') not in program.set_up:
                program.set_up.append(line)

    def libraries(self) -> str:
        path, version = runtime.recorded(self._program.trace)
        folder = path.parent if _PLAIN_PATH.fullmatch(str(path.parent)) else "/usr/lib"
        name = path.name if _PLAIN_PATH.fullmatch(path.name) else "libomptarget.so"
        libomp = version.libomp + ".5" * (version != INTEL)
        return (
            "# The images need the runtime that they were built for. LLVM_LIB is its folder.\n"
            f"LLVM_LIB ?= {folder}\n"
            f"LDLIBS += -L$(LLVM_LIB) -Wl,-rpath,$(LLVM_LIB) -l:{name} -l:{libomp}"
        )

    def skip(self, call: Call, why: str, *, taints: bool) -> None:
        self._program.leave_out(call.id, f"{call.function}: {why}")

    def prepare(self, call: Call, maps: MapCall | None) -> None:
        program = self._program
        if maps:
            program.remark(title_of(call), apart=True)
        given = {region_of(note) for note in call.notes(notes.INPUT)}
        for region in () if self.due else map(region_of, call.notes(notes.OUTPUT)):
            if region not in given:
                target = program.pointer(region.address, region.extent)
                program.add(f"scramble({target}, {shape_of(region)})")

    def load(self, note: notes.HostBytes) -> None:
        self._program.load(note)

    def issue_maps(self, maps: MapCall) -> None:
        if maps.call.duration_ns is None:
            self._program.remark(f"Call {maps.call.id} never returned in the recording:")
        self._restore_thread(maps.call)
        write_directive(self._to, maps)

    def issue_routine(self, call: Call) -> None:
        if call.status:
            return
        program, to, function = self._program, self._to, runtime.FUNCTIONS[call.function]
        lowered = routine_arguments(call, to, to.device)
        arguments = (lowered.get(name) or _numbers(call.args[name]) for name in function.params)
        text, variable = f"{function.name}({', '.join(arguments)})", f"device_pointer{call.id}"
        match function.does:
            case [Allocate(size)]:
                program.add(f"REQUIRE({program.declare('char *', variable)} = {text})")
                to.learn(call.result, call.result, call.args[size], variable)
            case [Expose()] if note := call.note(EXPOSED):
                program.add(f"REQUIRE({program.declare('char *', variable)} = {text})")
                owner = to.table.find(Space(call.process, device_of(call) or 0), note["host"])
                start = c.plus(variable, note["host"] - call.args["Ptr"])
                to.learn(owner or note["address"], note["address"], note["size"], start)
            case [Free(address)]:
                program.add(text)
                to.forget(call.args[address])
            case _:
                program.add(f"REQUIRE(!{text})" if function.status else text)
        for output in call.notes(notes.OUTPUT):
            to.compare(call, output)

    def issue_life_cycle(self, call: Call) -> None:
        if not call.args:
            self._program.add(f"{call.function}()")

    def unregister(self, call: Call) -> None:
        if library := self._libraries.pop(call.args["Desc"], None):
            self._to.table.unregister(call, call.args["Desc"])
            self._program.add(f"{call.function}({library})")

    def _restore_thread(self, launch: Call) -> None:
        if not (thread := launch.note(THREAD)):
            return
        statements = [
            f"set_float_mode({thread['float_mode']:#x})",
            f"allow_stacks({c.number(thread['stack'])}, 0)",
        ]
        for each in threads.settings_for(
            launch, thread, threads.recorded_cpus(self._program.trace)
        ):
            value = c.string(self._environment.get(each.variable, ""))
            test = f'is_as_recorded("{each.variable}", {value})'
            test += f" && omp_get_num_procs() != {each.unless_cpus}" * bool(each.unless_cpus)
            statements.append(f"if ({test}) {each.function}({', '.join(map(str, each.arguments))})")
        for statement in statements:
            if statement not in self._settings:
                self._program.add(statement)
        self._settings = set(statements)

    def register(self, call: Call, library: Library) -> None:
        program = self._program
        self._to.table.register(call, call.args["Desc"])
        self._to.add_functions(library)
        files = {f"image{call.id}-{n}.bin": image for n, image in enumerate(library.images)}
        # A rebuilt image may take the place of one.
        images = [f'{{{program.file(f, data)}, size_of_file("{f}")}}' for f, data in files.items()]
        is_old = library.has_old_layout
        entries = [self._entry(entry, is_old=is_old) for entry in library.entries]
        listed = (
            f"LIST({'OldEntry' if is_old else 'Entry'}, {','.join(entries)})"
            if entries
            else '"", 0'
        )
        name = self._libraries[call.args["Desc"]] = program.declare("void *", f"library{call.id}")
        program.remark(f"Code for {', '.join(library.targets)}", apart=True)
        program.add(f"{name} = register_images(LIST(Image, {', '.join(images)}), {listed})")

    def _entry(self, entry: Entry, *, is_old: bool) -> str:
        program, kernels = self._program, self._to.kernels
        if entry.is_global:
            address = program.pointer(entry.address, entry.size)
        elif entry.size or not entry.address:  # never followed, but kernels may compare it
            address = f"(void *){c.number(entry.address)}"
        else:
            address = kernels[entry.address] = f"&{program.new_name('char', 'target')}"
        fields = {"size": entry.size, "flags": entry.flags, "data": entry.data}
        fields |= {} if is_old else {"version": 1, "kind": entry.kind, "auxiliary": entry.auxiliary}
        rest = "".join(f", .{name} = {c.number(value)}" for name, value in fields.items() if value)
        return f"\n{{.address = {address}, .name = {c.string(entry.name)}{rest}}}"


def _numbers(value: int | list[int] | None) -> str:
    if isinstance(value, list):
        return c.array("size_t", map(c.number, value))
    return c.number(value or 0)
