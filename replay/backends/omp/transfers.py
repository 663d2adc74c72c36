"""Gives a call the host bytes that it read, and checks those that it wrote."""

from dataclasses import replace

from offtrace.replay.backends.omp.blocks import Block
from offtrace.replay.backends.omp.element_types import dtype_of
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.read_backs import ReadBack, Source
from offtrace.replay.engine.region import Region
from offtrace.tracer.trace.call import Call, Note


def poison(s: State, recorded: Region) -> None:
    s.run.host.locate(recorded).view()[:] = s.run.poison


def write_inputs(s: State, call: Call) -> None:
    for note in call.notes("input"):
        s.run.host.write(s.run.host.locate(Region.of(note)), note["data"])


def check(s: State, call: Call, note: Note, name: str, block: Block | None) -> None:
    recorded = Region.of(note)
    found = s.run.host.locate(recorded).read()
    for pointee in s.memory.placed.pointed_into(found):
        if pointee.placed:
            s.memory.expose(pointee, pointee.placed)
        s.exposure = s.exposure or f"call {call.id} gave the program a device address"
    # Without a writer, bytes that the replay left unwritten would pass for undefined.
    writer = (block and block.writer) or (s.exposure and "something outside OpenMP") or None
    source = Source(
        name,
        writer,
        lambda: dtype_of(block, recorded.address),
        lambda position: f"offset {recorded.offset_of(position)}",
        all_written=not (writer or (block and block.began_undefined)),
        cause=_likely_cause(s),
        is_uncaptured=bool(s.lost or (s.exposure and s.memory.exposed and not s.is_capsule)),
    )
    if block:
        provenance = block.provenance
        source = replace(
            source, provenance=provenance, depends_on=provenance.launches, extent=block.size
        )
    s.run.read_backs.check(
        ReadBack(call.id, recorded.address, note["data"], found, source, None, s.run.host.pointers)
    )


def _likely_cause(s: State) -> str | None:
    causes = [s.lost] if s.lost else []
    if s.exposure and not s.is_capsule:
        causes.append(
            f"{s.exposure}, and what GPU-aware MPI or a vendor library writes there is not recorded"
        )
    if s.overlapped is not None and not s.lost:
        causes.append(
            f"from call {s.overlapped} on, threads made calls at once, which replay one at a time"
        )
    return "; or ".join(causes) or None
