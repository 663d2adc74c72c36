"""The details of OpenMP's calls."""

from collections.abc import Sequence

from offtrace.tracer.analysis.details import Argument, Details, Launch, Source
from offtrace.tracer.analysis.omp.constructs import construct_of
from offtrace.tracer.analysis.sources import source_file
from offtrace.tracer.model.omp.items import items_of, kernel_args_of
from offtrace.tracer.model.omp.names import variable_of
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace


class OmpDetails(Details):
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def launch(self, call: Call) -> Steps[Launch]:
        yield
        args = call.args | kernel_args_of(call)
        sizes = {"Teams": "NumTeams", "Thread limit": "ThreadLimit", "Trip count": "Tripcount"}
        if not args.get("Tripcount"):
            del sizes["Trip count"]
        geometry = [(title, _size_text(args[key])) for title, key in sizes.items() if key in args]
        return Launch(geometry, list(self.remarks(call)))

    def remarks(self, call: Call) -> Sequence[Argument]:
        construct = construct_of(call)
        return [
            Argument(each.variable, each.clause, each.text.removeprefix(each.clause).strip())
            for each in (construct.maps if construct else ())
        ]

    def variables(self, call: Call) -> dict[int, str]:
        return {item.begin: name for item in items_of(call) if (name := variable_of(item))}

    def source(self, call: Call) -> Source | None:
        """A trace does not hold the program's source, so this is the file as it is now."""
        construct = construct_of(call)
        if not construct or not construct.place:
            return None
        title = f"{construct.name} at {construct.place}"
        return source_file(self._trace, construct.file or "", construct.line or 0, title)


def _size_text(size: int | list[int]) -> str:
    given = [each for each in (size if isinstance(size, list) else [size]) if 0 < each < 1 << 31]
    return " × ".join(map(str, given)) or "chosen by the runtime"  # noqa: RUF001
