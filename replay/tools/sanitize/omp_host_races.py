"""host-race in OpenMP: the host uses memory that a `nowait` directive copies, and does not wait."""

from collections.abc import Iterator

from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.api.omp import notes
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.model.omp.items import KINDS, Item, is_nowait, items_of, with_components
from offtrace.tracer.model.omp.names import variable_names
from offtrace.tracer.model.order import Command, Order
from offtrace.tracer.trace.call import ENTERS, Annotation, Call

_ADVICE = "Wait for it first, with `taskwait` or a `depend` clause."


def check_omp_host_races(session: Session) -> None:
    deferred = (call for call in session.trace.calls(functions=KINDS) if is_nowait(call))
    for process in dict.fromkeys(call.process for call in deferred):
        _Search(session).run(process)


class _Search:
    def __init__(self, session: Session) -> None:
        self._session, self._order = session, Order()
        self._undeferred: set[int] = set()  # tasks that ran where they were made
        self._copying: dict[int, tuple[Call, Command]] = {}  # by task

    def run(self, process: int) -> None:
        for point, item in self._session.trace.steps(process):
            if isinstance(item, Annotation) or point & ENTERS:
                for note in item.notes if isinstance(item, Annotation) else item.entry_notes:
                    if notes.TASK.matches(note) and note["undeferred"]:
                        self._undeferred.add(note["number"])
                    elif notes.HOST_CHANGE.matches(note):
                        self._report_change(note)
            command = self._order.step(point, item)
            if command and isinstance(item, Call) and is_nowait(item) and not item.synthetic:
                self._add(item, command)
        index = self._session.trace.index
        for call, command in self._copying.values() if index.ending == "exit" else ():
            if not command.is_complete and not index.exit_status:
                self._report_no_wait(call)

    def _add(self, call: Call, command: Command) -> None:
        is_chosen = call.launch is None or call.id in self._session.chosen
        if not is_chosen or not (copies := [part for _, part in _copies(call)]):
            return
        if command.deferred or not (task := call.note(notes.IN_TASK)):
            why = "only `record --sanitize` of a whole run sees its task, with LLVM 19 or later"
        else:
            self._copying[task["number"]] = call, command
            if task["number"] not in self._undeferred and any(map(_is_sent, copies)):
                why = "in a parallel region, what the host changes before the task runs is not seen"
            elif not call.note(notes.HOST_WATCH):
                why = "other directives were under way, so its memory was not watched"
            else:
                return
        self._session.leave_unchecked(["host-race"], _title(call), why)

    def _report_change(self, change: notes.HostChange) -> None:
        call, command = self._copying.get(change["task"], (None, None))
        if not (call and command) or command.is_complete:
            return
        for name, part in (each for each in _copies(call) if each[1].begin == change["address"]):
            deed = "freed" if change["freed"] else "changed or freed"
            way = "copies back" if part.effects & Effect.RECEIVED else "sends"
            self._add_finding(call, name, f"the host {deed} {name}, which {_title(call)} {way}, "
                              "before it had waited for that")  # fmt: skip

    def _report_no_wait(self, call: Call) -> None:
        received = [name for name, part in _copies(call) if part.effects & Effect.RECEIVED]
        is_known = any(f.rule == "host-race" and f.call == call.id for f in self._session.findings)
        if received and not is_known:
            message = f"{_title(call)} copies back {received[0]}, and the host never waits for it"
            self._add_finding(call, received[0], message)

    def _add_finding(self, call: Call, name: str, message: str) -> None:
        self._session.add(Finding("host-race", "error", call.id, message, _ADVICE, object=name))


def _copies(call: Call) -> Iterator[tuple[str, Item]]:
    """The maps that move the program's bytes, with their variables."""
    items = items_of(call)
    names = dict(zip(map(id, items), variable_names(items), strict=True))
    for owner, part in with_components(items):
        if part.effects & (Effect.SENT | Effect.RECEIVED) and not part.type & MapType.PRIVATE:
            yield names[id(owner)], part


def _is_sent(part: Item) -> bool:
    return bool(part.effects & Effect.SENT)


def _title(call: Call) -> str:
    what = f"directive of call {call.id}" if call.launch is None else title_of_launch(call)
    return f"the `nowait` {what}"
