"""The details of CUDA's calls."""

import re
from itertools import count
from pathlib import PurePath

from offtrace.tracer.analysis.details import Argument, Details, Launch, Source
from offtrace.tracer.analysis.scalars import scalar_text
from offtrace.tracer.analysis.sources import source_file
from offtrace.tracer.api.cuda.launches import CONFIG
from offtrace.tracer.api.cuda.notes import ARGUMENTS, FUNCTION, Function
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import batches
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Omitted
from offtrace.tracer.trace.reader import Trace

_ADDRESSES = range(0x7000 << 32, 1 << 47)  # where the driver puts memory
_SHOWN_ADDRESSES, _LONGEST_TYPE = 4, 60


class CudaDetails(Details):
    def __init__(self, trace: Trace) -> None:
        self._trace, self._unread = trace, batches(trace)
        self._kernels: dict[int, Function] = {}

    def launch(self, call: Call) -> Steps[Launch]:
        config = call.args.get("config")
        args = dict(zip(CONFIG.fields, config, strict=True)) if config else call.args
        geometry = [
            (what.title(), " × ".join(str(args[f"{what}Dim{axis}"]) for axis in "XYZ"))  # noqa: RUF001
            for what in ("grid", "block")
            if f"{what}DimX" in args
        ]
        note = call.note(ARGUMENTS)
        if not note or isinstance(note["data"], Omitted):
            return Launch(geometry)
        # A kernel's first launch describes its parameters.
        while call.args["f"] not in self._kernels and (batch := next(self._unread, None)):
            self._kernels |= {each["kernel"]: each for _, each in batch.notes(FUNCTION)}
            yield
        kernel, data = self._kernels.get(call.args["f"]), bytes(note["data"])
        spans = zip(kernel["offsets"], kernel["sizes"], strict=True) if kernel else ()
        values = [data[offset : offset + size] for offset, size in spans]
        types = _parameter_types(call.kernel or "")
        types = types if len(types) == len(values) else [""] * len(values)
        grid = [args.get(f"gridDim{axis}", 1) * args.get(f"blockDim{axis}", 1) for axis in "XYZ"]
        return Launch(geometry, list(map(_argument, count(), values, types)), tuple(grid))

    def source(self, call: Call) -> Source | None:
        """A trace has only compiled kernels, so this looks in the files of the launch's stack."""
        names = re.findall(r"(\w+)[<(]", f"{call.kernel}(") if call.launch is not None else []
        paths = dict.fromkeys(each.path for each in self._trace.stack(call) if each.is_own)
        for path in filter(None, paths) if names else ():
            source = source_file(self._trace, path, 0, PurePath(path).name)
            head = rf"(?:__global__[^;{{}}]{{0,200}}?|\bdef\s+)\b({names[0]})\s*\("
            if found := re.search(head, source.text):
                source.line = source.text.count("\n", 0, found.start(1)) + 1
                return source
        return None


def _argument(position: int, value: bytes, type_: str) -> Argument:
    address = int.from_bytes(value, "little") * (len(value) == 8)
    text = scalar_text(value)
    words = memoryview(value[: len(value) // 8 * 8]).cast("Q") if len(value) > 8 else ()
    if inside := [hex(word) for word in dict.fromkeys(words) if word in _ADDRESSES]:
        more = len(inside) > _SHOWN_ADDRESSES
        listed = ", ".join(inside[:_SHOWN_ADDRESSES]) + ", …" * more
        text = f"<{len(value):,} bytes with {listed}>"
    type_ = type_ if len(type_) <= _LONGEST_TYPE else ""
    return Argument(f"argument {position}", text, type_, address=address)


def _parameter_types(kernel: str) -> list[str]:
    """From a demangled name, such as `scale(int*, pair<int, int>)`."""
    types, depth, end = list[str](), 0, len(kernel) - 1
    for at in reversed(range(len(kernel))) if kernel.endswith(")") else ():
        depth += (kernel[at] in ")>") - (kernel[at] in "(<")
        if not depth or (depth == 1 and kernel[at] == ","):
            types.insert(0, kernel[at + 1 : end].strip())
            end = at
        if not depth:
            break
    return types
