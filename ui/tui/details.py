"""One call in full."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.text import Text

from offtrace.tracer.analysis.contents import Piece
from offtrace.tracer.analysis.details import Argument, Launch, Source
from offtrace.tracer.analysis.filters import term
from offtrace.tracer.analysis.listing import launch_text, value_text
from offtrace.tracer.analysis.naming import Quoted
from offtrace.tracer.analysis.text import counted, duration_text, size_text
from offtrace.tracer.api.notes import LOG
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.stacks import Frame
from offtrace.ui.tui.feeds import dataflow_at, flow_rows
from offtrace.ui.tui.lines import Page
from offtrace.ui.tui.links import BLANK, Focus, Link, Row, fitted, styled, wrapped
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.source import excerpt
from offtrace.ui.tui.values import coloured, is_object, number_in, outcome

_MOST_ITEMS = 256
_TEXT_LINES = 6
_MOST_LABEL = 26

# A label, a value and a link target.
_Field = tuple[str, Text, Link | None]


@dataclass
class _Known:
    call: Call
    source: Source | None = None
    launch: Launch | None = None
    pieces: Sequence[Piece] = ()


class Details(Page):
    """With `brief`, it shows only a launch's arguments."""

    side = ""  # A or B, where two runs are shown

    def __init__(self, session: Session, id: str, *, brief: bool = False) -> None:
        super().__init__(id, "Launch" if brief else "Details")
        self.session, self._brief = session, brief
        self._shown: int | None = None
        self.resume_at: int | None = None  # the cursor's line, once the next call is shown

    def link(self, index: int) -> Link | None:
        """The other tabs show only the first of two runs."""
        return None if self.side == "B" else super().link(index)

    def entitle(self, title: str, subtitle: str = "") -> None:
        super().entitle(f"{self.side} {title}".strip(), subtitle)

    def show_call(self, call_id: int | None) -> None:
        anew, self._shown = call_id != self._shown, call_id
        self.session.perform(self, self._read(call_id, anew))

    def _read(self, call_id: int | None, anew: bool) -> Steps[None]:
        session = self.session
        if call_id is None or call_id >= len(session.trace):
            self.entitle("No call")
            self.show(lambda width: ())
            return
        call = session.trace.call(call_id)
        details = session.index.details(call) if session.index else None
        known = _Known(call, details.source(call) if details else None)
        numbers = session.trace.run_numbers
        launch = "" if call.launch is None else launch_text(call.launch, numbers)
        self.entitle(f"Call {call_id}", launch)
        if anew:
            self.show(lambda width: list(self._rows(known, width)))
        if details and session.names.functions[call.function].role == "launch":
            known.launch = yield from details.launch(call)
        known.pieces = yield from session.pieces(call)
        if known.launch or known.pieces or not anew:
            self.show(lambda width: list(self._rows(known, width)), anew=False)
        if self.resume_at is not None:
            self.place(self.resume_at)
            self.resume_at = None

    def _rows(self, known: _Known, width: int) -> Iterator[Row]:
        session, call = self.session, known.call
        result = outcome(session.names, call, growing=session.growing)
        arrow = styled((" → ", "faint"), result) if result else ""
        made = Link("object", result.plain) if is_object(result.plain) else None
        if not self._brief:
            kernel = (call.kernel or "") * (call.launch is not None)
            head = styled(
                " ", (call.function, "heading"), (f" {kernel}" * bool(kernel), "kernel"), arrow
            )
            yield Row(head, Link("kernel", kernel) if kernel else made)
        yield from wrapped(styled(" "), styled((self._times(call), "faint")), width)
        if site := session.trace.site(call):
            place = styled(("called at ", "faint"), str(site))
            yield from wrapped(styled(" "), place, width, Link("source", call.id))
        for problem in () if self.side else session.remarks.get(call.id, ()):
            mark = styled((" ✗ " if problem.role == "error" else " ! ", problem.role))
            text = "; ".join(filter(None, (f"{problem.label}: {problem.text}", problem.advice)))
            link = problem.focus and Link("memory", problem.focus)
            yield from wrapped(mark, styled((text, problem.role)), width, link)
        for title, fields in self._sections(known):
            if fields:
                yield from [BLANK] * (self.room.height > 12)
                yield from [Row(styled((f" {title}", "bold")))] * bool(title)
                yield from field_rows(fields, width)
            if title == "Data":
                flow = dataflow_at(session, call.id)
                yield from flow_rows(flow, width, airy=self.room.height > 12, to_memory=False)

    def _pointer(self, call: Call, argument: Argument) -> _Field | None:
        """An address, with the name of the memory that it points into."""
        flow = self.session.flow_at(call.id)
        if not (flow and argument.address and (part := flow.pointee(call, argument.address))):
            return None
        value = styled((part.name, "object"), (f"  {argument.remark}  {argument.value}", "faint"))
        return argument.name, value, Link("memory", Focus(call.id, part.name))

    def _times(self, call: Call) -> str:
        parts = [f"at {call.start_ns / 1e9:.6f} s"] * (not self._brief)
        if call.synthetic:
            parts = ["made up by offtrace, to stand for what came before"]
        elif call.duration_ns is not None:
            parts.append(f"took {duration_text(call.duration_ns)}")
        index = self.session.index
        if index and (run := index.timeline.run_of(call.id)) and run.clock == "device":
            wait, ran = duration_text(run.start_ns - call.start_ns), duration_text(run.duration_ns)
            parts.append(f"ran {ran} on {run.lane.title} after {wait}")
        return " · ".join(
            parts + [f"thread {call.tid}"] * (len(self.session.trace.index.threads) > 1)
        )

    def _sections(self, known: _Known) -> Iterator[tuple[str, Sequence[_Field]]]:
        session, call = self.session, known.call
        index = session.index
        if known.launch:
            sizes: list[_Field] = [
                (label, coloured(text), None) for label, text in known.launch.geometry
            ]
            yield (
                "",
                [*sizes, *(self._pointer(call, a) or _argument(a) for a in known.launch.arguments)],
            )
        elif index:
            yield "", [*map(_argument, index.details(call).remarks(call))]
        if not self._brief:
            yield "Source", _source(call, known.source)
        yield "Data", [] if self.side else list(_data(known))
        yield (
            "On the device now",
            [
                (
                    m.title,
                    styled(size_text(m.size), (f"  {m.device.label}", "faint")),
                    Link("object", m.name),
                )
                for m in (index.blocks_during(call.id) if index else ())
            ][:_MOST_ITEMS],
        )
        if not self._brief:
            named = session.names.args(call)
            yield "Arguments", [f for name, value in named.items() for f in _fields(name, value)]
            yield "Host stack", [*map(_frame, session.trace.stack(call))]
            picks = [term("function", call.function), f"thread:{call.tid}"]
            picks = picks[: len(session.trace.index.threads)]
            yield "Calls like it", [("filter", styled(p), Link("filter", p)) for p in picks]


def field_rows(fields: Sequence[_Field], width: int) -> Iterator[Row]:
    room = min(max(len(label) for label, _, _ in fields), _MOST_LABEL, width // 2)
    for label, value, link in fields:
        lead = styled("   ", fitted(styled((label, "faint")), room), "  ")
        yield from wrapped(lead, value, width, link)


def _argument(argument: Argument) -> _Field:
    gap = " " * max(2, 12 - len(argument.value))
    value = styled(coloured(argument.value), (gap + argument.remark, "faint"))
    if argument.object_name:
        return argument.name, value, Link("object", argument.object_name)
    return argument.name, value, None if argument.call is None else Link("call", argument.call)


def _data(known: _Known) -> Iterator[_Field]:
    call, hint = known.call, ("  ↵ to view", "faint")
    if call.launch is not None:
        yield "memory", styled("before and after", hint), Link("memory", Focus(call.id))
    for number, piece in enumerate(known.pieces[:_MOST_ITEMS]):
        size = styled(size_text(len(piece.data)), hint)
        yield piece.title, size, Link("memory", Focus(call.id, piece=number))


def _frame(frame: Frame) -> _Field:
    place = f"{frame.file}:{frame.line}" if frame.line else frame.module
    return place, styled((frame.function or "?", "bold" if frame.is_own else "faint")), None


def _source(call: Call, source: Source | None) -> list[_Field]:
    if not source:
        return []
    link = Link("source", call.id) if source.text or source.log else None
    fields: list[_Field] = [
        ("from", styled(source.title, ("  ↵ to view" * bool(link), "faint")), link)
    ]
    fields += [(str(number), line, None) for number, line in excerpt(source, 2)]
    log = source.log.splitlines() if call.note(LOG) else []
    return fields + [("log", styled((line, "warning")), None) for line in log[:_TEXT_LINES]]


def _fields(label: str, value: Any) -> Iterator[_Field]:
    """A row for each part that holds an object or more parts."""
    if isinstance(value, dict):
        yield label, styled(), None
        for name, part in value.items():
            yield from _fields(f"{' ' * (len(label) - len(label.lstrip()))}  {name}", part)
    elif isinstance(value, list) and all(type(item) is int for item in value):
        yield label, coloured(str(value[:_MOST_ITEMS]) + " …" * (len(value) > _MOST_ITEMS)), None
    elif isinstance(value, list):
        for index, item in enumerate(value[:_MOST_ITEMS]):
            yield from _fields(f"{label}[{index}]" if len(value) > 1 else label, item)
        if len(value) > _MOST_ITEMS:
            yield "", styled((f"and {len(value) - _MOST_ITEMS:,} more", "faint")), None
    elif isinstance(value, Quoted):
        lines = value.splitlines() or [""]
        for index, line in enumerate(lines[:_TEXT_LINES]):
            yield label * (index == 0), styled((line[:4096].expandtabs(4), "string")), None
        if len(lines) > _TEXT_LINES:
            yield "", styled((f"… {counted(len(lines), 'line')} in all", "faint")), None
    elif number := number_in(value):
        yield label, styled(coloured(number), (f"  {value}", "faint")), None
    else:
        yield (
            label,
            coloured(value_text(value)),
            Link("object", value) if is_object(value) else None,
        )
