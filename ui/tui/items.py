"""What the Data tab can show at a call, and where each version of it comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from offtrace.replay.engine.region import Bytes, Region
from offtrace.replay.tools.history.flow import Flow, Move, Part
from offtrace.replay.tools.history.shapes import shape_of
from offtrace.tracer.analysis.contents import DTYPES, Piece, likely_dtype
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.api import notes
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.effects import Access
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Blob, Data
from offtrace.ui.tui.pair import Version
from offtrace.ui.tui.session import Session

_MOST_ITEMS = 64
_POOL_BYTES, _WINDOW_BYTES = 1 << 30, 64 << 20


@dataclass(eq=False)
class Item:
    """Device memory, or the bytes of a transfer."""

    name: str
    part: Part | None = None  # that it is; for a transfer, that it is cut from
    piece: Piece | None = None  # if it is a transfer's
    region: Region | None = None  # of the piece, in `part.memory`
    before: Data | None = None  # these two as the trace has them
    after: Data | None = None
    layout: Layout = field(default_factory=Layout)  # so far as it is known
    argument: str = ""
    is_added: bool = False  # at the user's wish, to those of the call
    is_written: bool | None = None

    @property
    def title(self) -> str:
        name = f"{self.piece.title} {self.name}" if self.piece else f"{self.argument} {self.name}"
        return name.strip()

    @property
    def size(self) -> int:
        if self.piece:
            return len(self.piece.data)
        return self.part.size if self.part else len(self.after or self.before or b"")

    @property
    def is_whole(self) -> bool:
        """Whether it is all of `part`, byte for byte."""
        return bool(self.part and self.size == self.part.size and (self.region or not self.piece))

    def offset_in_part(self, position: int) -> int | None:
        if not self.part or (self.piece and not self.region):
            return None
        if not self.region:
            return position
        return self.region.address + self.region.offset_of(position) - self.part.start


def narrowed(part: Part, offset: int | None = None) -> tuple[Part, int | None]:
    """Of a framework's huge pool, only a window around the offset; with the offset in that."""
    if part.size <= _POOL_BYTES or part.memory.key:
        return part, offset
    skipped = max(0, min(offset or 0, part.size - 1)) // _WINDOW_BYTES * _WINDOW_BYTES
    window = _within(part, part.start + skipped, min(_WINDOW_BYTES, part.size - skipped))
    return window, offset and offset - skipped


def _within(part: Part, start: int, size: int) -> Part:
    return Part(part.memory, start, size, part.memory.title + f"+{start:#x}" * bool(start))


def _moved(move: Move) -> Part:
    """All of its object; but of a large block, only what it moves."""
    if move.region and move.part.size > _WINDOW_BYTES and not move.part.memory.key:
        return _within(move.part, move.region.address, move.region.extent)
    return narrowed(move.part)[0]


def items_at(session: Session, call: Call) -> Steps[list[Item]]:
    flow = session.flow_at(call.id)
    items = _operands(session, flow, call) if flow and flow.is_launch(call.id) else []
    moves = flow.moves(call.id) if flow else ()
    for piece in (yield from session.pieces(call))[:_MOST_ITEMS]:
        fitting = [m for m in moves if m.kind in ("upload", "download") and piece.address]
        direction = "upload" if piece.title.endswith("sent") else "download"
        here = [m for m in fitting if m.address == piece.address and m.kind == direction]
        move = next(iter(here or fitting[: len(fitting) == 1]), None)
        is_exact = move and move.region and move.region.size == len(piece.data)
        name = (
            move.part.name if move and move.part.memory.variable not in piece.title.split() else ""
        )
        items.append(
            Item(name, move and _moved(move), piece, move.region if move and is_exact else None)
        )
    for move in () if items else moves:
        if move.kind != "freed":
            items += [
                Item(_moved(m).name, _moved(m), is_written=m.writes)
                for m in (move, move.source)
                if m
            ]
    return items


def _operands(session: Session, flow: Flow, call: Call) -> list[Item]:
    """Those that a replay found, or else those that the trace names."""
    items: dict[Part, Item] = {}
    for operand in flow.operands(call.id):
        item = items.setdefault(
            part := narrowed(flow.whole(operand.memory))[0], Item(part.name, part)
        )
        item.is_written = item.is_written or operand.access == Access.WRITES or None
    if (seen := session.inspector and session.inspector.checkpoints.operands(call.id)) is not None:
        items = {
            each.part: Item(each.part.name, each.part, is_written=each.before is not each.after)
            for each in seen or ()
        }
    for when, some in (("before", call.entry_notes), ("after", call.return_notes)):
        for note in filter(notes.KEPT.matches, some):
            if isinstance(data := note["data"], bytes | Blob):
                key = note.get("object") or note["address"]
                part = flow.part_at(call, key, len(data), hex(key))
                setattr(items.setdefault(part, Item(part.name, part)), when, data)
    _add_capsule_contents(flow, call, items)
    for item in items.values():
        if item.is_written is None and item.before is not None and item.after is not None:
            item.is_written = item.before != item.after
    return list(items.values())[:_MOST_ITEMS]


def _add_capsule_contents(flow: Flow, launch: Call, items: dict[Part, Item]) -> None:
    """A capsule describes each operand at its launch, and again where it reads that back."""
    before = {note["name"]: note for note in launch.notes(notes.OPERAND)}
    for call in flow.trace.calls(launch.id + 1) if before else ():
        if call.launch is not None:
            break
        moves = [move for move in flow.moves(call.id) if move.region]
        for note, move in zip(call.notes(notes.OPERAND), moves, strict=False):
            assert move.region
            start, size = move.region.address, len(note["data"])
            part = move.part if size == move.part.size else _within(move.part, start, size)
            item = items.setdefault(part, Item(part.name, part))
            item.before, item.after = before.get(note["name"], note)["data"], note["data"]
            item.layout = Layout(note["dtype"] if note["dtype"] in DTYPES else "")


def describe(session: Session, call: Call, item: Item) -> Steps[None]:
    """Finds its argument's name, its type and its rows."""
    flow, piece = session.flow_at(call.id), item.piece
    if flow and item.part:
        replayed = session.inspector.checkpoints.declared if session.inspector else {}
        declared = replayed.get(item.part, (item.layout.dtype, ()))
        item.argument, item.layout = yield from shape_of(flow, item.part, call.id, *declared)
    if piece and not item.is_whole:
        known = session.index.details(call).layout(call) if session.index else Layout()
        dtype = item.layout.dtype or likely_dtype(piece.data)
        width = piece.row_bytes // np.dtype(dtype).itemsize
        item.layout = known if known.dtype else Layout(item.layout.dtype, width)


def named(items: Sequence[Item], flow: Flow, call: int, name: str) -> Part:
    """The memory that a finding names, as in `buffer#2 [argument 1 (out)]`."""
    name = name.partition(" [")[0]
    if found := next((item.part for item in items if item.name == name), None):
        return found
    address = re.fullmatch(r".* (0x[0-9a-f]+)", name)
    parts = flow.named(address[1] if address else name)
    part = next((each for each in parts if flow.exists(each.memory, call)), parts[0])
    starting = (i.part for i in items if i.part and i.part.overlaps(part))
    return next((each for each in starting if each.start == part.start), narrowed(part)[0])


@dataclass
class Versions:
    """All that is known of one item."""

    own: list[Version] = field(default_factory=list)  # before and after, or only one
    compared: list[Version] = field(default_factory=list)  # what is expected, and what came
    remark: str = ""
    is_pending: bool = False  # a replay is on its way to more
    needs_replay: bool = False  # and the user has not allowed one


def versions_of(session: Session, call: Call, item: Item) -> Versions:
    """It never waits for a replay."""
    found = Versions()
    if item.piece:
        is_result = item.piece.title.endswith("received")
        found.own = [Version(item.piece.title.split()[-1], item.piece.data)]
        if not (is_result and item.region):
            return found
    elif item.after is not None:
        kept = ("before", item.before), ("after", item.after)
        found.own = [Version(label, data) for label, data in kept if data is not None]
    if not item.part or not session.may_run:
        found.needs_replay = not found.own
        return found
    try:
        inspector = session.start_inspector()
        seen = inspector.snapshot(call.id, item.part)
        if not seen or (inspector.flow.is_launch(call.id) and inspector.operands(call.id) is None):
            found.is_pending = True
            return found
    except OfftraceError as error:
        found.remark = f"A replay cannot show this memory: {error}"
        return found
    if not found.own:
        both = ("before", seen.before), ("after", seen.after)
        found.own = [Version(label, data, True) for label, data in both if data is not None]
        found.remark = "" if found.own else f"{item.name} is not on the device at this call."
    elif (replayed := result_in(item, call, seen.before, seen.after)) is not None:
        found.compared = [
            found.own[-1]._replace(label="recorded"),
            Version("replayed", replayed, True),
        ]
    return found


def result_in(item: Item, call: Call, before: Bytes | None, after: Bytes | None) -> Bytes | None:
    """The item's bytes once the call has run. A download may be the end of its memory."""
    if not (item.region and item.part):
        return after
    data, region = before if call.launch is None else after, item.region
    start = region.address - item.part.start
    if data is None or start + region.extent > len(data):
        return None
    shape = region.slices, region.rows, region.width
    strides = region.slice_pitch, region.row_pitch, 1
    return np.ascontiguousarray(np.ndarray(shape, np.uint8, data, start, strides)).reshape(-1)
