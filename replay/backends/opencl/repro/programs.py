"""Programs and kernels. Sources become files that the reader can edit."""

from offtrace.replay.backends.opencl.driver import encoded
from offtrace.replay.backends.opencl.includes import IncludedFiles, included_by
from offtrace.replay.backends.opencl.lowering.executor import Handler
from offtrace.replay.backends.opencl.operands import OpenclLaunch
from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.survey import Learnt
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import Probe, Run
from offtrace.tracer.api import effects
from offtrace.tracer.model.opencl.builds import Builds, source_in
from offtrace.tracer.trace.call import Call


class ValueFinder(Probe):
    """A number may have a handle's bits. Only the compiler knows which parameters are values."""

    def __init__(self) -> None:
        self._told: set[int] = set()

    def before(self, run: Run, launch: Launch) -> None:
        if isinstance(launch, OpenclLaunch) and (kernel := launch.args["kernel"]) not in self._told:
            self._told.add(kernel)
            values = {index for index, each in launch.kernel.parameters.items() if each.is_value}
            run.send(Learnt(("values", kernel), values))


class ProgramWriter:
    def __init__(self, out: Statements) -> None:
        self._out, self._program = out, out.program
        self._builds = Builds(out.program.trace).advance(len(out.program.trace))
        self._sources: dict[int, str] = {}

    def handler(self, effect: effects.Effect) -> Handler | None:
        match effect:
            case effects.Code("source"):
                return self._create_from_source
            case effects.Code("binary"):
                return self._create_from_binary
            case effects.Build("result"):
                return self._link
            case effects.Build():
                return self._build
            case effects.Bind() if effect.size:
                return self._set_argument
        return None

    def _save(self, program_id: int, source: str) -> str:
        return self._program.file(f"program{program_id >> 8}.cl", encoded(source))

    def _create_from_source(self, call: Call) -> None:
        source = self._sources[call.result] = source_in(call)
        strings = c.array("const char *", [self._save(call.result or 0, source)])
        self._out.issue(call, count="1", strings=strings, lengths="NULL")

    def _create_from_binary(self, call: Call) -> None:
        stem, binaries = f"program{(call.result or 0) >> 8}", call.args["binaries"]
        files = (self._program.file(f"{stem}-{i}.bin", bytes(b)) for i, b in enumerate(binaries))
        listed = c.array("const unsigned char *", (f"(void *){file}" for file in files))
        self._out.issue(call, binaries=listed)

    def _build(self, call: Call) -> None:
        program_id, options = call.args["program"], call.args["options"] or ""
        if program_id in self._sources and (note := included_by(call)):
            folder = self._program.folder / f"includes{call.id}"
            includes = IncludedFiles(note, folder, relative=True)
            for each in (program_id, *(call.args.get("input_headers") or ())):
                self._save(each, includes.source(self._sources[each]))
            options = includes.options(options)
        text = self._out.expression(call, options=c.string(options))
        program = self._out.handle(program_id)
        if call.status or call.args["pfn_notify"]:
            self._program.add(f"TRY(with_log({program}, {text}))")
        else:
            self._program.add(f"BUILD({program}, {text})")

    def _link(self, call: Call) -> None:
        if call.status or call.args["pfn_notify"]:
            text = self._out.expression(call)
            target = f"{self._out.new(call.result)} = " if call.result else ""
            self._program.add(f"TRY({target}{text}, status)")
        else:
            self._out.issue(call)

    def _set_argument(self, call: Call) -> None:
        kernel, index, _, value = call.args.values()
        parameter = next(iter(self._builds.signature(kernel).parameters[index:]), None)
        is_memory = not parameter or "*" in parameter.type or "pipe" in parameter.type.split()
        dtype = parameter.dtype if parameter and not is_memory else ""
        given = {"arg_value": "NULL"}
        is_value = dtype or index in self._program.survey.learnt.get(("values", kernel), ())
        if isinstance(value, list) and not is_value:
            handle = self._out.handle(value[0])
            given = {"arg_size": f"sizeof {handle}", "arg_value": f"&{handle}"}
        elif value:
            given = {"arg_value": self._out.data(value[1] if type(value) is list else value, dtype)}
        text = self._out.expression(call, **given)
        self._program.add(f"CHECK({text})", parameter.name if parameter else "")
