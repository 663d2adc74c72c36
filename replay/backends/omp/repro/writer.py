"""Writes a call's inputs where it was entered, and the call itself where it returned."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from offtrace.replay.backends.omp import runtime, threads
from offtrace.replay.backends.omp.images import Entry, Library
from offtrace.replay.backends.omp.repro.constructs import title_of, write_construct
from offtrace.replay.backends.omp.repro.places import Places
from offtrace.replay.backends.omp.routines import FREES, LIFE_CYCLE, ROUTINES
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program, shape_of
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import Probe, UnreplayableError
from offtrace.tracer.api.omp.constants import USES_HOST_MEMORY
from offtrace.tracer.api.omp.notes import THREAD
from offtrace.tracer.model.omp.items import KINDS, device_of
from offtrace.tracer.trace.call import ENTERS, RETURNS, Aside, Call

_PLAIN_PATH = re.compile(r"[\w/.+-]+", re.ASCII)  # that make and the shell leave alone
_HOST_POINTERS = ("HostPtr", "Ptr")


class Writer:
    header: ClassVar[Path] = Path(__file__).with_name("offload.h")
    probes: ClassVar[Sequence[Probe]] = ()

    def __init__(self, program: Program) -> None:
        self._program, self._places = program, Places(program)
        self._due: dict[Call, dict[int, int]] = {}  # with the first words of their inputs
        self._by_thread: dict[int, Call] = {}
        self._libraries: dict[int, str] = {}
        self._is_unified = False
        self._environment = threads.recorded_environment(program.trace)
        self._settings: set[str] = set()  # the statements that the last launch needed
        for name, value in self._environment.items():
            if (line := f'setenv("{name}", {c.string(value)}, 0);') not in program.set_up:
                program.set_up.append(line)

    def libraries(self) -> str:
        path = runtime.recorded_path(self._program.trace)
        folder = path.parent if _PLAIN_PATH.fullmatch(str(path.parent)) else "/usr/lib"
        name = path.name if _PLAIN_PATH.fullmatch(path.name) else "libomptarget.so"
        return (
            "# The images need the runtime that they were built for. LLVM_LIB is its folder.\n"
            f"LLVM_LIB ?= {folder}\n"
            f"LDLIBS += -L$(LLVM_LIB) -Wl,-rpath,$(LLVM_LIB) -l:{name} -l:libomp.so.5"
        )

    def step(self, step: int, call: Call) -> None:
        if call.inner:  # a mapper's maps have their inputs here
            if step & ENTERS and self._by_thread.get(call.tid) in self._due:
                self._load_inputs(call, self._by_thread[call.tid])
            return
        if step & ENTERS:
            self._enter(call)
        if step & RETURNS and call in self._due:
            self._issue(call)

    def aside(self, aside: Aside) -> None:
        pass

    def finish(self) -> None:
        for call in [call for call in self._due if call.duration_ns is None]:
            self._program.remark(f"Call {call.id} never returned in the recording:")
            try:
                self._issue(call)
            except UnreplayableError as error:
                self._program.leave_out(call.id, f"{call.function}: {error}")

    def _enter(self, call: Call) -> None:
        program, name = self._program, call.function
        if missing := call.note("missing"):
            raise UnreplayableError(missing["text"])
        if name in KINDS and not call.note("placement"):
            raise runtime.unknown_layout(call, "launch arguments")
        if name in KINDS and (call.status or device_of(call) is None):
            if KINDS[name] == "launch":
                raise UnreplayableError(f"kernel {call.kernel} fell back to the host")
        elif KINDS.get(name) == "launch" and self._is_unified:
            raise UnreplayableError("its kernel may use any host memory, which the trace lacks")
        elif name in KINDS or (name in ROUTINES and not call.status):
            if name in KINDS:
                program.remark(title_of(call), apart=True)
            given = {Region.of(note) for note in call.notes("input")}
            for region in () if self._due else map(Region.of, call.notes("output")):
                if region not in given:
                    target = program.pointer(region.address, region.extent)
                    program.add(f"scramble({target}, {shape_of(region)})")
            self._due[call], self._by_thread[call.tid] = {}, call
            self._load_inputs(call, call)
        elif name in FREES and device_of(call) is not None:
            program.add(self._routine(call))
            self._places.forget(call.args["DevicePtr"])
        elif name == "__tgt_register_lib":
            self._register(call)
        elif name == "__tgt_unregister_lib" and call.args["Desc"] in self._libraries:
            self.finish()
            program.add(f"{name}({self._libraries.pop(call.args['Desc'])})")
        elif name == "__tgt_register_requires":
            self._is_unified |= bool(call.args["Flags"] & USES_HOST_MEMORY)
        elif name in LIFE_CYCLE:
            program.add(f"{name}()")

    def _load_inputs(self, call: Call, owner: Call) -> None:
        for note in call.notes("input"):
            self._program.load(note)
            if isinstance(note["data"], bytes):
                self._due[owner][note["address"]] = int.from_bytes(note["data"][:8], "little")

    def _issue(self, call: Call) -> None:
        first_words, program, name = self._due.pop(call), self._program, call.function
        if name in KINDS:
            self._restore_thread(call)
            write_construct(self._places, call, first_words)
        elif "alloc" in name or name == "omp_get_mapped_ptr":
            self._learn_address(call)
        elif "memcpy" in name or device_of(call) is not None:
            if call.args.get("Dst") != 0:  # which only asks a question
                text = self._routine(call)
                program.add(f"REQUIRE(!{text})" if runtime.FUNCTIONS[name].status else text)
            for note in call.notes("output"):
                self._places.compare(call, note)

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

    def _learn_address(self, call: Call) -> None:
        if not call.result or device_of(call) is None:  # on the host it is malloc
            return
        name = self._program.declare("char *", f"device_pointer{call.id}")
        self._program.add(f"REQUIRE({name} = {self._routine(call)})")
        if note := call.note("exposed"):
            start = c.plus(name, note["host"] - call.args["Ptr"])
            self._places.learn(note["address"], note["size"], start, note["host"])
        elif "Size" in call.args:
            self._places.learn(call.result, call.args["Size"], name, call.result)

    def _routine(self, call: Call) -> str:
        names = runtime.FUNCTIONS[call.function].params
        return f"{call.function}({', '.join(self._argument(call, name) for name in names)})"

    def _argument(self, call: Call, name: str) -> str:
        places, value = self._places, call.args[name]
        if name in ("DeviceNum", "DstDevice", "SrcDevice"):
            return places.device(call, None if name == "DeviceNum" else value)
        if name in ("Dst", "Src") and self._argument(call, f"{name}Device") == "HOST":
            notes = call.notes("output" if name == "Dst" else "input")
            end = max((note["address"] + Region.of(note).extent for note in notes), default=0)
            if not end and name == "Dst":
                raise UnreplayableError("nothing says how much it would write")
            return self._program.pointer(value, max(0, end - value))
        if name in _HOST_POINTERS and call.function != "omp_target_memset":
            return self._program.pointer(value, call.args.get("Size", 0))
        if name in ("Dst", "Src", "Ptr", "DevicePtr"):
            return places.on_device(value)
        return (
            c.array("size_t", map(c.number, value))
            if isinstance(value, list)
            else c.number(value or 0)
        )

    def _register(self, call: Call) -> None:
        program, library = self._program, Library.of(call)
        self._is_unified |= library.uses_host_memory
        self._places.add_functions(library)
        images = [
            f"{{{program.file(f'image{call.id}-{number}.bin', image)}, {len(image)}}}"
            for number, image in enumerate(library.images)
        ]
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
        program, kernels = self._program, self._places.kernels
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
