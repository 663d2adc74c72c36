"""Poisons the host bytes that a call will write, and checks them afterwards."""

from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.element_types import dtype_of, subscripts_of
from offtrace.replay.backends.omp.lowering import region_of
from offtrace.replay.backends.omp.state import State
from offtrace.replay.engine.compare import whole_elements
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.pixels import position_namer
from offtrace.replay.engine.provenance import Provenance
from offtrace.replay.engine.read_backs import ReadBack, Source
from offtrace.replay.engine.region import Region
from offtrace.tracer.api import notes
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data


def poison(s: State, recorded: Region) -> None:
    s.run.host.locate(recorded).view()[:] = s.run.poison


def check(
    s: State,
    call: Call,
    note: notes.HostBytes,
    name: str,
    block: DeviceBlock | None,
    before: Data | None = None,
) -> None:
    """`before` is what the call was given there."""
    recorded = region_of(note)
    found = s.run.host.locate(recorded).read()
    if s.memory.expose_pointees(found):
        s.note_address(f"call {call.id} gave the program a device address")
    # Without a writer, bytes that the replay left unwritten would pass for undefined.
    writer = "something outside OpenMP" if s.exposure else None
    if write := block and s.memory.last_write(block):
        writer = f"launch {write.launch.launch} ({write.launch.kernel})"
    provenance = block.provenance if block else Provenance()
    subscripts = subscripts_of(block, recorded.address) if recorded.rows == 1 else None
    source = Source(
        name,
        writer,
        lambda: dtype_of(block, recorded.address),
        lambda position: position_namer(subscripts)(recorded.offset_of(position)),
        grid=subscripts,
        all_written=not (writer or (block and block.began_undefined)),
        cause=_likely_cause(s),
        provenance=provenance,
        depends_on=provenance.launches,
        extent=block.size if block else 0,
        is_uncaptured=bool(
            s.lost or (s.exposure and s.memory.exposed) or (block and block.is_guess)
        ),
    )
    hidden = None
    if block and block.is_incidental and before and not s.run.conditions.changed_set_up:
        # What only the recording changed is the work of the runtime or of another thread.
        untouched = found == s.run.host.pointers.translated(as_bytes(before))
        hidden = untouched & whole_elements(as_bytes(note["data"]) != as_bytes(before), "uint64")
    s.run.read_backs.check(
        ReadBack(
            call.id, recorded.address, note["data"], found, source, hidden, s.run.host.pointers
        )
    )


def _likely_cause(s: State) -> str | None:
    causes = [cause for cause in (s.lost, s.exposure) if cause]
    if s.overlapped is not None and not s.lost:
        causes.append(
            f"from call {s.overlapped} on, threads made calls at once, which replay one at a time"
        )
    return "; or ".join(causes) or None
