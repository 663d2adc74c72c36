"""The details of CUDA's calls."""

from offtrace.tracer.analysis.details import Argument, Details, Launch
from offtrace.tracer.analysis.scalars import scalar_text
from offtrace.tracer.api.cuda.launches import CONFIG
from offtrace.tracer.api.cuda.notes import ARGUMENTS, FUNCTION, Function
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.batch import batches
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Omitted
from offtrace.tracer.trace.reader import Trace


class CudaDetails(Details):
    def __init__(self, trace: Trace) -> None:
        self._unread = batches(trace)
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
        values = (scalar_text(data[offset : offset + size]) for offset, size in spans)
        return Launch(geometry, [Argument(f"argument {n}", text) for n, text in enumerate(values)])
