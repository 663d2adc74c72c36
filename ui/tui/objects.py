"""The Objects tab: each object's lifetime, and the calls that read and wrote it."""

from rich.text import Text
from textual.app import ComposeResult

from offtrace.tracer.analysis.catalog import Catalog, Entry
from offtrace.tracer.analysis.filters import term
from offtrace.tracer.model.pausing import Steps
from offtrace.ui.tui.call_list import CallList
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import fitted, styled
from offtrace.ui.tui.session import Session
from offtrace.ui.tui.view import View


class _ObjectList(Lines):
    catalog: Catalog | None = None

    @property
    def count(self) -> int:
        return len(self.catalog) if self.catalog else 0

    def line(self, index: int) -> Text:
        assert self.catalog
        entry, total = self.catalog[index], max(len(self.catalog.index.trace), 1)
        digits, width = len(str(total)), self.room.width
        life_width = max(0, min(width - 48 - 2 * digits, 30))
        made = "" if entry.made is None else entry.made
        is_left = entry.released is None and entry.made is not None
        end = "left" if is_left else "" if entry.released is None else entry.released
        return styled(
            " ",
            fitted(styled((entry.name, "object")), 9 + digits),
            fitted(styled(entry.summary), width - 17 - 2 * digits - max(digits, 4) - life_width),
            (f" {made:>{digits}} {'→' * (made != ''):1} ", "faint"),
            (f"{end:<{max(digits, 4)}} ", "warning" if is_left else "faint"),
            _life(entry, total, life_width),
        )


def _life(entry: Entry, total: int, width: int) -> Text:
    first = (entry.made or 0) * width // total
    last = (total - 1 if entry.released is None else entry.released) * width // total
    alive = min(last - first + 1, width)
    dots = "·" * (width - first - alive)
    return styled(("·" * first, "rule"), ("━" * alive, "object"), (dots, "rule"))


class _History(CallList):
    entry: Entry | None = None

    def describe(self) -> str:
        if not self.entry:
            return ""
        again = f" · allocated {self.entry.allocations:,} times" * (self.entry.allocations > 1)
        name = f"{self.entry.name} {self.entry.summary}".strip()
        return f"{name}{again} · {super().describe()}"


class Objects(View):
    TITLE, FIRST_PANE = "Objects", "object-list"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._objects = _ObjectList("object-list", "Objects")
        self._history = _History(session, "history", "History")
        self._history.display = False
        self._objects.moved, self._history.moved = self._show_history, self._select_call
        self._reading: object = None
        self.wanted: str | None = None

    def compose(self) -> ComposeResult:
        yield self._objects
        yield self._history

    @property
    def memory_name(self) -> str:
        return self._history.entry.name if self._history.entry else ""

    def update(self) -> None:
        index, catalog = self.session.index, self._objects.catalog
        self._objects.placeholder = "There is no object." if catalog is not None else "Reading…"
        if index and index is not self._reading:
            self._reading = index
            self.session.perform(self, self._read(Catalog(index)))
            return
        if catalog is not None and self.wanted:
            row = catalog.row_of(self.wanted)
            if row is None:
                self.session.tell(f"No recorded call made {self.wanted}.")
            self._objects.place(self._objects.cursor if row is None else row)
            self.wanted = None
        self._objects.changed()
        self._show_history()

    def _read(self, catalog: Catalog) -> Steps[None]:
        yield from catalog.run()
        before = self._history.entry
        self._objects.catalog = catalog
        self._objects.entitle("Objects", f"{len(catalog):,}")
        self._objects.changed()
        self.wanted = self.wanted or (before.name if before else catalog.index.first_memory)
        self.update()

    def _show_history(self) -> None:
        if not (catalog := self._objects.catalog):
            return
        before, entry = self._history.entry, catalog[self._objects.cursor]
        self._history.entry, self._history.display = entry, True
        if before and before.name == entry.name:
            self._history.catch_up()
        else:
            self._history.pick(term("object", entry.name), self.session.call)

    def _select_call(self) -> None:
        if self._history.is_current and self._history.call is not None:
            self.session.call = self._history.call

    def bookmark(self) -> object:
        return self._history.entry and self._history.entry.name

    def return_to(self, bookmark: object) -> None:
        self.wanted = str(bookmark) if bookmark else None
