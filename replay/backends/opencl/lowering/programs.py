"""Programs and kernels."""

import re
from collections.abc import Iterable
from dataclasses import replace

from offtrace.replay.backends.opencl.lowering.executor import Executor
from offtrace.replay.backends.opencl.recorded import rewritten, source_program
from offtrace.tracer.api.opencl.notes import INCLUDES, KERNEL
from offtrace.tracer.api.opencl.preprocessor import without_comments
from offtrace.tracer.model.opencl.builds import Builds, source_in
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_PRINTF = re.compile(r"\bprintf\s*\(")


class Programs:
    def __init__(self, trace: Trace, out: Executor) -> None:
        self._out, self._builds = out, Builds(trace)
        self._recipes: dict[int, Call] = {}  # the builds to repeat, where source replaces a binary
        self.printing_call: int | None = None  # the first whose code has a printf

    def create(self, call: Call) -> None:
        if recipe := self._builds.recipe_for(call):
            self._look_for_printf(call, [recipe.source])
            if not self._out.loads_binaries:
                self._out.remark("The program loaded a binary, which it had built from this.")
                self._recipes[call.result] = recipe.build
                call = source_program(call, recipe.source)
        self._look_for_printf(call, [source_in(call)])
        self._out.handlers[call.function](call)

    def build(self, call: Call) -> None:
        if recipe := self._recipes.get(call.args["program"]):
            call = rewritten(call, options=recipe.args["options"])
            call = replace(call, entry_notes=recipe.entry_notes)
        for note in call.notes(INCLUDES):
            self._look_for_printf(call, (file["text"] for file in note["files"]))
        self._out.handlers[call.function](call)

    def create_kernels(self, call: Call) -> None:
        """By name, since each driver lists them in its own order."""
        for note in call.notes(KERNEL):
            one = rewritten(call, "clCreateKernel", kernel_name=note["name"])
            self._out.handlers[one.function](replace(one, result=note["object"]))

    def _look_for_printf(self, call: Call, texts: Iterable[str]) -> None:
        code = (without_comments(text) for text in texts if "printf" in text)
        if self.printing_call is None and any(map(_PRINTF.search, code)):
            self.printing_call = call.id
