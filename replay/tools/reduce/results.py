"""Gives a trace the results that its calls have now, in place of the recorded ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.outputs import Key, OutputKeys, key_of
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.observer import Observer
from offtrace.replay.tools.rewriting import copy_calls
from offtrace.tracer.api import notes
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.composer import Composer, Stored, composing
from offtrace.tracer.trace.data import CHUNK_BYTES, chunk_sizes
from offtrace.tracer.trace.reader import Trace


def write_with_results(trace: Trace, fault: Fault, path: Path, observer: Observer) -> None:
    """A result that the replay does not reach becomes zeros, since it may show dropped data."""
    usual = default_watchdog(trace, observer.options.timeout)

    def watchdog(call: int, lasted: float, idle: float) -> str | None:
        observer.on_progress(call / len(trace))
        return usual(call, lasted, idle)

    with scratch_folder() as results, composing(path, trace) as composer:
        stop = StopAt(fault.call if fault.is_breakdown else len(trace))
        options = replace(observer.options, probes=(_Saver(results), stop))
        for process in trace.index.processes if any(trace.notes(notes.OUTPUT)) else ():
            run_probes(trace, process, options, lambda message: None, watchdog)
        keys = OutputKeys()

        def rewrite(call: int, old_notes: Sequence[Note], returning: bool) -> Iterator[Note]:
            new: Note = {}
            for note in old_notes:
                if key := keys.of(call, note, returning=returning):
                    new = {"data": _stored(composer, _file_of(results, key), len(note["data"]))}
                # A capsule describes each result in a second note, for `unpack`.
                yield note | new if key or notes.OPERAND.matches(note) else note

        copy_calls(trace, composer, rewrite)


def _file_of(results: Path, key: Key) -> Path:
    return results / "{}-{:x}-{}".format(*key)


def _stored(composer: Composer, path: Path, size: int) -> Stored:
    if not path.exists() or path.stat().st_size != size:
        return composer.store(map(bytes, chunk_sizes(size)))
    with path.open("rb") as file:
        return composer.store(iter(lambda: file.read(CHUNK_BYTES), b""))


@dataclass
class StopAt(Probe):
    call: int  # of the launch that would crash or hang

    def before(self, run: Run, launch: Launch) -> None:
        if launch.call.id >= self.call:
            raise Stop


@dataclass
class _Saver(Probe):
    results: Path

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        with _file_of(self.results, key_of(read_back)).open("wb") as file:
            file.writelines(found.tobytes() for _, _, found in read_back.chunks())
