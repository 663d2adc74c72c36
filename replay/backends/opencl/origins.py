"""Finds the recorded calls that made an object, and those that made what it is built on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from offtrace.replay.backends.opencl.driver import FUNCTIONS
from offtrace.replay.backends.opencl.programs import recipe_for
from offtrace.tracer.model.references import handles_in
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.composer import made_up
from offtrace.tracer.trace.reader import Trace

BUILDS = ("clBuildProgram", "clCompileProgram")
_AMENDMENTS = (*BUILDS, "clSetProgramSpecializationConstant")
_MAKERS = [
    name
    for name, function in FUNCTIONS.items()
    if function.result.effect == "new" and function.result.names != "event"
]
_LASTING = ("platform", "device")


def source_program(maker: Call, source: str) -> Call:
    """In place of another call that makes a program."""
    args = {"count": 1, "strings": [source], "lengths": None, "errcode_ret": None}
    args["context"] = maker.args["context"]
    return made_up("clCreateProgramWithSource", args, maker.result, id=maker.id)


class Origins:
    """Reads the trace only as far as it is asked about."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._read_to = 0
        self._makers: dict[int, int] = {}  # ids of calls, by object
        self._amendments: dict[int, list[int]] = defaultdict(list)

    def advance(self, call_id: int) -> None:
        functions = (*_MAKERS, *_AMENDMENTS, "clCreateKernelsInProgram")
        for call in self._trace.calls(self._read_to, call_id, functions=functions):
            if call.status:
                continue
            if call.function in _AMENDMENTS:
                self._amendments[call.args["program"]].append(call.id)
                continue
            for made in [note["object"] for note in call.notes("kernel")] or [call.result]:
                self._makers[made] = call.id
        self._read_to = max(self._read_to, call_id)

    def maker(self, object_id: int) -> Call:
        return self._trace.call(self._makers[object_id])

    def program_of(self, kernel_id: int) -> tuple[int, int]:
        """The program's id, and the call by which it had been built."""
        maker = self.maker(kernel_id)
        if "source_kernel" in maker.args:
            return self.program_of(maker.args["source_kernel"])
        return maker.args["program"], maker.id

    def own_calls(self, object_id: int, before: int) -> list[Call]:
        """A binary gives way to the source that it was built from, if the trace has that."""
        maker = self.maker(object_id)
        if "binaries" in maker.args and (recipe := recipe_for(self._trace, maker)):
            return [
                source_program(maker, recipe.source),
                replace(recipe.build, args=recipe.build.args | {"program": object_id}),
            ]
        later = [self._trace.call(i) for i in self._amendments.get(object_id, ()) if i < before]
        builds = [call for call in later if call.function in BUILDS]
        return [maker, *(call for call in later if call not in builds), *builds[-1:]]

    def parents(self, object_id: int, call: Call) -> Iterator[int]:
        """The other objects that one of its own calls names."""
        for name, type_ in FUNCTIONS[call.function].params.items():
            for parent in handles_in(type_, call.args[name]):
                if parent != object_id and self._trace.table.object_kind(parent) not in _LASTING:
                    yield parent
