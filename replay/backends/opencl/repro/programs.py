"""Programs and kernels. Sources become files that the reader can edit."""

from collections.abc import Callable

from offtrace.replay.backends.opencl.driver import encoded
from offtrace.replay.backends.opencl.includes import IncludedFiles, included_by
from offtrace.replay.backends.opencl.launches import OpenclLaunch
from offtrace.replay.backends.opencl.programs import recipe_for
from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.survey import Learnt
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import Probe, Run
from offtrace.tracer.model.opencl.signatures import Parameter, signature_in
from offtrace.tracer.trace.call import Call


class ValueFinder(Probe):
    """A number may have a handle's bits. Only the compiler knows which parameters are values."""

    def __init__(self) -> None:
        self._told: set[int] = set()

    def before(self, run: Run, launch: Launch) -> None:
        if isinstance(launch, OpenclLaunch) and (kernel := launch.args["kernel"]) not in self._told:
            self._told.add(kernel)
            values = {index for index, each in launch.kernel.signature.items() if each.is_value}
            run.send(Learnt(("values", kernel), values))


class Programs:
    def __init__(self, out: Statements) -> None:
        self._out, self._program = out, out.program
        self._sources: dict[int, str] = {}
        self._recipes: dict[
            int, Call
        ] = {}  # the builds to repeat, for sources in place of binaries
        self._parameters: dict[int, tuple[Parameter, ...]] = {}
        self.handlers: dict[str, Callable[[Call], None]] = {
            "clCreateProgramWithSource": lambda call: self._create(
                call, "".join(call.args["strings"])
            ),
            "clCreateProgramWithBinary": self._create_from_binary,
            "clBuildProgram": self._build,
            "clCompileProgram": self._build,
            "clLinkProgram": self._link,
            "clCreateKernel": self._create_kernels,
            "clCreateKernelsInProgram": self._create_kernels,
            "clSetKernelArg": self._set_argument,
        }

    def _save(self, program_id: int, source: str) -> str:
        return self._program.file(f"program{program_id >> 8}.cl", encoded(source))

    def _create(self, call: Call, source: str) -> None:
        self._sources[call.result] = source
        strings = c.array("const char *", [self._save(call.result or 0, source)])
        self._out.issue(
            call, "clCreateProgramWithSource", count="1", strings=strings, lengths="NULL"
        )

    def _create_from_binary(self, call: Call) -> None:
        if recipe := recipe_for(self._program.trace, call):
            self._program.remark(
                "The program loaded a binary, which it had built from this source."
            )
            self._recipes[call.result] = recipe.build
            self._create(call, recipe.source)
            return
        names = (
            f"program{(call.result or 0) >> 8}-{i}.bin" for i in range(call.args["num_devices"])
        )
        files = map(self._program.file, names, map(bytes, call.args["binaries"]))
        binaries = c.array("const unsigned char *", (f"(void *){file}" for file in files))
        self._out.issue(call, binaries=binaries)

    def _build(self, call: Call) -> None:
        program_id = call.args["program"]
        recorded = self._recipes.get(program_id, call)
        options = recorded.args["options"] or ""
        if program_id in self._sources and (note := included_by(recorded)):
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
        parts = call.args["input_programs"] or ()
        self._sources[call.result] = "\n".join(self._sources.get(part, "") for part in parts)
        if call.status or call.args["pfn_notify"]:
            text = self._out.expression(call)
            self._program.add(
                f"TRY({f'{self._out.new(call.result)} = ' if call.result else ''}{text}, status)"
            )
        else:
            self._out.issue(call)

    def _create_kernels(self, call: Call) -> None:
        """By name, since each driver lists them in its own order."""
        source = self._sources.get(call.args["program"], "")
        for note in call.notes("kernel"):
            self._parameters[note["object"]] = signature_in(source, note["name"]).parameters
            text = self._out.expression(call, "clCreateKernel", kernel_name=c.string(note["name"]))
            self._program.add(f"CREATE({self._out.new(note['object'])} = {text})")

    def _set_argument(self, call: Call) -> None:
        kernel, index, _, value = call.args.values()
        parameter = next(iter(self._parameters.get(kernel, ())[index:]), None)
        dtype = parameter.dtype if parameter and not {"*", "pipe"} & _words(parameter) else ""
        given = {"arg_value": "NULL"}
        is_value = dtype or index in self._program.survey.learnt.get(("values", kernel), ())
        if isinstance(value, list) and not is_value:
            handle = self._out.handle(value[0])
            given = {"arg_size": f"sizeof {handle}", "arg_value": f"&{handle}"}
        elif value:
            given = {"arg_value": self._out.data(value[1] if type(value) is list else value, dtype)}
        text = self._out.expression(call, **given)
        self._program.add(f"CHECK({text})", parameter.name if parameter else "")


def _words(parameter: Parameter) -> set[str]:
    return set(parameter.type.replace("*", " * ").split())
