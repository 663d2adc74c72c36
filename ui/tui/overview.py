"""The first screen: what ran, where the time went, and what is wrong."""

from collections.abc import Iterator, Sequence

from rich.text import Text
from textual.app import ComposeResult

from offtrace.tracer.analysis.filters import term
from offtrace.tracer.analysis.findings import ERRORS
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.analysis.overview import overview_of
from offtrace.tracer.analysis.text import counted, duration_text, shell_words, suggested
from offtrace.tracer.api.notes import CAPSULE
from offtrace.ui.tables import Figures, figures_of
from offtrace.ui.tui.call_tree import tree_rows
from offtrace.ui.tui.charts import bar
from offtrace.ui.tui.lanes import LABEL, Window, axis_lines, lane_line
from offtrace.ui.tui.lines import Page
from offtrace.ui.tui.links import BLANK, Focus, Link, Row, fitted, styled, wrapped
from offtrace.ui.tui.problem_rows import outcome_rows
from offtrace.ui.tui.view import View

_TWO_COLUMNS = 150
_MOST_ROWS = 10
_TABLE_ORDER = ("Kernel", "Source line", "Call site", "Function", "Transfer", "Variable", "Device")
_MOST_LANES = 6
_MOST_SITES = 16
_MOST_COMMAND_LINES = 12
_DEBUG_KEYS = {
    "6": "See any buffer at any launch, and the history of a value",
    "r": "Replay, and see what differs from the recording",
    "S": "Sanitize: overruns, unwritten memory, races",
    "F": "Find the launch that makes the first NaN",
}
_MOST_FINDINGS = 200
_HUES = {"Kernel": "purple", "Function": "blue", "Source line": "green"}


class Overview(View):
    TITLE, FIRST_PANE = "Overview", "summary"

    def compose(self) -> ComposeResult:
        yield Page("summary", "Run")
        yield Page("figures", "Where the time went")

    def on_resize(self) -> None:
        self.update()

    def update(self) -> None:
        apart = self.size.width >= _TWO_COLUMNS
        summary, figures = self.query(Page)
        figures.display = apart
        figures.show(lambda width: [*self._figures(width)][1:], anew=False)

        def rows(width: int) -> list[Row]:
            head = [*self._run(width), *self._outcomes(width)]
            findings, keys = list(self._findings(width)), list(self._keys(width))
            if apart:
                return [*head, *findings, *keys, *self._sites(width)]
            few = not isinstance(self.session.findings, list) or len(self.session.findings) <= 2
            figures = list(self._figures(width))
            return [*head, *(findings + figures if few else figures + findings), *keys]

        summary.show(rows, anew=False)

    def show_outcome(self) -> None:
        """Puts the cursor on the first finding of the latest command."""

        def place() -> None:
            heads = (
                at for at, row in enumerate(page.rows) if row.text.plain.startswith((" ✗", " !"))
            )
            page.place(next(heads, 0))

        page = self.query(Page).first()
        if page.rows:  # at once, since the next key may come before the next frame
            place()
        else:
            self.call_after_refresh(place)

    def _run(self, width: int) -> Iterator[Row]:
        o = overview_of(self.session.trace)

        def field(label: str, *parts: str | tuple[str, str], link: Link | None = None) -> list[Row]:
            return wrapped(styled((f" {label:<9}", "faint")), styled(*parts), width, link)

        command = shell_words(o.command)
        room = (width - 14) * (2 if self.size.height < 30 else _MOST_COMMAND_LINES)
        yield from field("Program", (command[:room] + "…" * (len(command) > room), "bold"))
        for capsule in self.session.trace.facts(CAPSULE):
            numbers = capsule["launches"]
            ends = " to ".join(map(str, dict.fromkeys(numbers[:1] + numbers[-1:])))
            launches = f"launch{'es' * (len(numbers) > 1)} {ends}"
            origin = f"; its outputs come from {capsule['outputs']}" * bool(capsule["outputs"])
            yield from field(
                "Capsule", (f"{launches} of {capsule['trace']}", "bold"), (origin, "faint")
            )
        for device in o.devices:
            yield from field("Device", device["name"], (f"  {device['platform']}", "faint"))
        ending = {
            "exit": (f"exit status {o.exit_status}", "error" if o.exit_status else "good"),
            "signal": (f"killed by signal {self.session.trace.index.signal}", "error"),
            "detach": ("detached", ""),
        }.get(o.ending, ("still recording" if self.session.growing else o.ending, "warning"))
        counts = counted(o.calls, "call"), counted(o.launches, "launch", "launches")
        threads = [counted(o.threads, "thread")] * (o.threads > 1)
        extent = *threads, duration_text(o.duration_ns)
        link = Link("call", self.session.call) if o.calls else None
        text = " · ".join((*counts, *extent))
        if len(text) + len(ending[0]) + 14 < width:
            yield from field("Trace", f"{text} · ", ending, link=link)
        else:
            yield from [*field("Trace", text, link=link), *field("Ending", ending)]
        if self.session.flow and (last := self.session.flow.last_download) and not o.calls_only:
            text, link = (
                f"call {last.call} reads back ",
                Link("memory", Focus(last.call, last.part)),
            )
            hint = "  ↵ to view", "faint"
            yield from field("Result", text, (last.part.name, "object"), hint, link=link)
        if o.failed_calls:
            failed = f"{counted(o.failed_calls, 'call')} failed", "error"
            yield from field("Errors", failed, link=Link("filter", "error"))
        if isinstance(findings := self.session.findings, list) and len(findings) > 2:
            rules = ", ".join(dict.fromkeys(finding.rule for finding in findings))
            yield from field(
                "Findings",
                (f"{len(findings)}: {rules}", "warning"),
                link=Link("call", findings[0].call),
            )
        for warning in o.warnings[self.session.growing :]:
            yield from field("Warning", (warning, "warning"))

    def _outcomes(self, width: int) -> Iterator[Row]:
        for outcome in reversed(self.session.outcomes.values()):
            yield BLANK
            yield from outcome_rows(self.session, outcome, width)

    def _keys(self, width: int) -> Iterator[Row]:
        trace = self.session.trace
        if trace.meta.get("calls_only") or not trace.index.launches:
            return
        yield from (BLANK, Row(styled((" Debug", "heading"))))
        for key, text in _DEBUG_KEYS.items():
            yield from wrapped(
                styled((f"   {key}  ", "key")), styled(text), width, Link("key", key)
            )

    def _sites(self, width: int) -> Iterator[Row]:
        index = self.session.index
        if index and index.call_tree.children:
            yield BLANK
            yield from tree_rows(
                index.call_tree, width, _MOST_SITES if self.size.height >= 36 else 8
            )

    def _findings(self, width: int) -> Iterator[Row]:
        findings = self.session.findings
        yield BLANK
        if isinstance(findings, str) or not findings:
            none = (
                ("none, so far as checked", "faint")
                if self.session.unchecked
                else ("✓ none by check", "good")
            )
            text = (str(findings), "faint") if findings else none
            yield from wrapped(styled((" Findings  ", "heading")), styled(text), width)
            findings = []
        else:
            yield Row(styled((" Findings", "heading")))
        checked = self.session.checked_calls
        behind = [f"These are of the first {counted(checked, 'call')} so far."]
        for limit in behind * (0 < checked < len(self.session.trace)) + self.session.unchecked:
            yield from wrapped(styled("   "), styled((limit, "comment")), width)
        for f in findings[:_MOST_FINDINGS]:
            head = (f" ✗ {f.rule}", "error") if f.rule in ERRORS else (f" ! {f.rule}", "warning")
            where = f"  call {f.call}" + f" · {f.cost}" * bool(f.cost)
            yield Row(styled(head, where), Link("call", f.call))
            yield from wrapped(styled("   "), styled(f.message), width)
            yield from wrapped(styled(("   → ", "faint")), styled((f.advice, "faint")), width)
        if len(findings) > _MOST_FINDINGS:
            command = suggested("check", self.session.trace.path)
            yield Row(styled((f"   {command} lists the rest", "faint")))

    def _figures(self, width: int) -> Iterator[Row]:
        index = self.session.index
        tables = list(figures_of(index.stats)) if index else [self._from_index()]
        if index and index.calls < len(index.trace):
            behind = f" These totals are of the first {counted(index.calls, 'call')} so far."
            yield from (BLANK, Row(styled((behind, "warning"))))
        if index and index.calls and self.size.height >= 36:
            yield from [BLANK, *map(Row, _activity(index, width))]
        for table in sorted(tables, key=lambda table: _TABLE_ORDER.index(table.title)):
            if table.title == "Call site":
                yield from self._sites(width) if self.size.width < _TWO_COLUMNS else ()
                continue
            yield BLANK
            most = _MOST_ROWS if self.size.height >= 36 else 5
            yield from _table_rows(table, width, most, suggested("stats", self.session.trace.path))

    def _from_index(self) -> Figures:
        """The figures in the index, which need no scan of the trace."""
        trace = self.session.trace
        totals = sorted(trace.index.functions.items(), key=lambda item: -item[1].total_ns)
        rows = [
            (trace.table.functions[number].name, f"{t.calls:,}", duration_text(t.total_ns))
            for number, t in totals
        ]
        weights = [t.total_ns for _, t in totals]
        return Figures("Function", ("Calls", "Total"), rows, weights, "Adding up the rest…")


def _activity(index: BrowserIndex, width: int) -> Iterator[Text]:
    start, end = index.timeline.extent
    window = Window(start, max(end, start + 1), max(width - LABEL - 2, 1))
    labels, rule = axis_lines(window)
    yield styled(fitted(styled((" Activity", "heading")), LABEL), labels[LABEL:])
    yield rule
    lanes = sorted(index.timeline.cells(*window).items(), key=lambda item: -item[1].busy.sum())
    busiest = sorted(lanes[:_MOST_LANES], key=lambda item: index.timeline.lanes.index(item[0]))
    yield from (lane_line(index.trace, lane, cells) for lane, cells in busiest)


def _link(title: str, name: str) -> Link | None:
    return {
        "Kernel": Link("kernel", name),
        "Function": Link("filter", term("function", name)),
        "Source line": Link("filter", term("line", name)),
        "Variable": Link("object", name),
    }.get(title)


def _table_rows(table: Figures, width: int, most: int, command: str) -> Iterator[Row]:
    """Drops columns from the right until the table fits."""
    widths = [13] * max(2, min(5, (width - (38 if width < 84 else 46)) // 13))
    longest = max((len(row[0]) for row in table.rows[:most]), default=0)
    name_width = min(
        max(32, longest * (table.title == "Kernel")), max(12, width - sum(widths) - 16)
    )
    bar_width = width - name_width - sum(widths) - 4

    def cells(texts: Sequence[str]) -> str:
        return "".join(text.rjust(room) for text, room in zip(texts, widths, strict=False))

    title = fitted(styled((f" {table.title}s", "heading")), name_width + 1)
    yield Row(styled(title, (cells(table.headings), "faint")))
    for number, (name, *figures) in enumerate(table.rows[:most]):
        share = table.weights[number] / (max(table.weights) or 1) if table.weights else 0
        line = styled(
            " ",
            fitted(styled(name), name_width),
            cells(figures).ljust(sum(widths)),
            "  ",
            (bar(share, bar_width), f"in-{_HUES.get(table.title, 'cyan')}"),
        )
        yield Row(line, _link(table.title, name))
    more = f"{len(table.rows) - most:,} more in {command}. " * (len(table.rows) > most)
    if remark := more + table.remark:
        yield from wrapped(styled(" "), styled((remark, "comment")), width)
