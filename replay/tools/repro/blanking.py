"""Keeps the input bytes that launches only overwrite, such as old heap, out of a reproducer."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.tools.arguments import opened
from offtrace.replay.tools.overwrites import Blanked, find_overwrites
from offtrace.replay.tools.rewriting import copy_calls
from offtrace.tracer.api import notes
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.composer import Stored, composing
from offtrace.tracer.trace.data import chunks_of, digest_of
from offtrace.tracer.trace.reader import Trace


@contextlib.contextmanager
def blanked(trace: Trace, options: Options) -> Iterator[Trace]:
    """A copy without those bytes that replays in the same way, or else the trace itself."""
    with scratch_folder() as scratch:
        path, is_written = scratch / "blanked.offtrace", False
        if not (trace.facts(notes.CAPSULE) or trace.facts(notes.FAULT)):  # these have done it
            # The trace may not replay here. Whoever replays it next reports that.
            with contextlib.suppress(OfftraceError):
                is_written = _write_faithful_copy(trace, path, options)
        with opened(path if is_written else trace) as chosen:
            yield chosen


def _write_faithful_copy(trace: Trace, path: Path, options: Options) -> bool:
    @cache
    def original_findings() -> object:
        report = replay_trace(trace, options)
        return report.mismatches, report.skipped

    for blanks_rest in (True, False):
        if not _write_copy(trace, path, options, blanks_rest):
            break
        with Trace(path) as copy:
            check = replay_trace(copy, options)
        if check.status == "match" or (check.mismatches, check.skipped) == original_findings():
            return True
    return False


def _write_copy(trace: Trace, path: Path, options: Options, blanks_rest: bool) -> bool:
    """Transfers are matched to a launch's memory by their contents. Says whether any changed."""
    inputs: dict[int, Stored] = {}  # by the digest of what they replace
    outputs: dict[int, Stored] = {}
    with composing(path, trace) as composer:

        def add(each: Blanked) -> None:
            inputs[each.input_digest] = composer.store(chunks_of(each.before.tobytes()))
            if (each.after != each.results).any():
                results = digest_of(each.results.tobytes())
                outputs[results] = composer.store(chunks_of(each.after.tobytes()))

        def rewrite(call: int, old_notes: Sequence[Note], returning: bool) -> Iterator[Note]:
            for note in old_notes:
                is_kept = notes.KEPT.matches(note)
                is_output = notes.OUTPUT.matches(note) or (is_kept and returning)
                if is_output or is_kept or notes.INPUT.matches(note):
                    new = (outputs if is_output else inputs).get(digest_of(note["data"]))
                    yield note | {"data": new} if new else note
                else:
                    yield note

        found = find_overwrites(trace, options, add, last_call=len(trace), blanks_rest=blanks_rest)
        for digest in found.needed:
            inputs.pop(digest, None)
        if inputs:
            copy_calls(trace, composer, rewrite)
    return bool(inputs)
