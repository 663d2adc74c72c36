"""The arguments, code and build options of a recorded launch."""

from collections.abc import Iterator

from offtrace.replay.backends.opencl.origins import BUILDS
from offtrace.replay.backends.protocols import LaunchConfig
from offtrace.tracer.analysis.opencl.programs import Programs
from offtrace.tracer.analysis.work import finished
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_SIZES = ("global_work_size", "local_work_size", "global_work_offset")


def of(trace: Trace, launch: Call) -> LaunchConfig:
    programs = _programs_before(trace, launch.id)
    arguments = [(name, str(launch.args.get(name) or "not given")) for name in _SIZES]
    for each in finished(programs.arguments(launch)):
        is_memory = each.object_name or each.value.startswith("0x")  # its contents are inputs
        arguments.append((each.name, "an object" if is_memory else each.value))
    code: list[str | bytes] = []
    options = []
    kernel = programs.kernels.get(launch.args["kernel"])
    for call in _making(trace, programs, kernel.program) if kernel else ():
        if "strings" in call.args:
            code.append("".join(call.args["strings"]))
        code += map(bytes, call.args.get("binaries") or filter(None, [call.args.get("il")]))
        code += [file["text"] for note in call.notes("includes") for file in note["files"]]
        options.append(call.args.get("options") or "")
    return LaunchConfig(arguments, code, " ".join(options).strip())


def _programs_before(trace: Trace, call_id: int) -> Programs:
    programs = Programs(trace)
    made = {f.name: f.result.names for f in trace.table.functions if f.result.effect == "new"}
    functions = [name for name, kind in made.items() if kind in ("program", "kernel")]
    for call in trace.calls(
        0, call_id, functions=[*functions, *BUILDS, "clCreateKernelsInProgram"]
    ):
        if call.status or call.duration_ns is None:
            continue
        if made.get(call.function) == "program":
            programs.add_program(call)
        elif call.function not in BUILDS:
            programs.add_kernels(call)
        elif program := programs.programs.get(call.args["program"]):
            program.builds.append(call.id)
    return programs


def _making(trace: Trace, programs: Programs, program_id: int) -> Iterator[Call]:
    if program := programs.programs.get(program_id):
        calls = [trace.call(call_id) for call_id in (program.made, *program.builds[-1:])]
        yield from calls
        for part in (*program.parts, *(calls[-1].args.get("input_headers") or ())):
            yield from _making(trace, programs, part) if part != program_id else ()
