"""Writes the statements that load images and find their kernels."""

from dataclasses import dataclass

from offtrace.replay.backends.cuda.code import code_file
from offtrace.replay.backends.cuda.launches import Shape
from offtrace.replay.backends.cuda.modules import Modules
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.trace.data import Data


@dataclass
class _Kernel:
    variable: str
    shared_bytes: int = 0  # the most that it has been allowed
    allows_any_cluster: bool = False


class CCode:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.modules = Modules(program.trace, self._load)
        self._kernels: dict[tuple[str, str], _Kernel] = {}

    def _load(self, data: Data) -> str:
        program = self._program
        variable = program.new_name("void *", "module")
        ending, image = code_file(data)
        read = program.file(f"{variable}.{ending}", image)
        program.add(f"CU(cuModuleLoadData, &{variable}, {read})")
        return variable

    def kernel(self, about: notes.Function, context: int, shape: Shape) -> str:
        """The recorded launch succeeded, so the program had raised the kernel's limits."""
        program, module = self._program, self.modules.get(about["module"], context)
        if not (kernel := self._kernels.get((module, about["name"]))):
            name = program.new_name("void *", "kernel")
            kernel = self._kernels[module, about["name"]] = _Kernel(name)
            program.add(f"CU(cuModuleGetFunction, &{name}, {module}, {c.string(about['name'])})")
            if any(about["cluster"]):
                blocks = ", ".join(map(c.number, about["cluster"]))
                program.add(f"require_cluster({name}, (Dim){{{blocks}}})")
        allow = f"CU(cuFuncSetAttribute, {kernel.variable}"
        if shape.sizes[-1] > kernel.shared_bytes:
            kernel.shared_bytes = shape.sizes[-1]
            program.add(f"{allow}, MAX_DYNAMIC_SHARED_BYTES, {c.number(kernel.shared_bytes)})")
        if (shape.has_clusters or any(about["cluster"])) and not kernel.allows_any_cluster:
            kernel.allows_any_cluster = True
            program.add(f"{allow}, NON_PORTABLE_CLUSTER_SIZE, 1)")
        return kernel.variable
