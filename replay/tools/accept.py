"""Writes a trace that expects the results of a replay, and carries its tolerance."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.outputs import Key, OutputKeys, key_of
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.report import Report
from offtrace.replay.engine.run import Probe, Run
from offtrace.replay.tools.rewriting import copy_calls
from offtrace.tracer.api import notes
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder, written_whole
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.composer import Composer, composing
from offtrace.tracer.trace.data import chunks_of
from offtrace.tracer.trace.overwrite import check_accepted_output
from offtrace.tracer.trace.reader import Trace


def accept(
    trace: Trace, target: Path, options: Options, replay: Callable[[Probe], Report], *, force: bool
) -> tuple[Report, int, Report]:
    """Gives the replay's report, how many results it replaced, and the new trace's report."""
    check_accepted_output(target, trace, force=force)
    with scratch_folder() as results, scratch_folder() as scratch:
        report = replay(_ResultSaver(results))
        draft, replaced = scratch / "draft.offtrace", len([*results.iterdir()])
        meta = {"tolerance": options.tolerance.over(trace).to_plain()}
        # A reduced trace becomes an ordinary one, which expects the fixed results.
        facts = [fact for fact in trace.index.facts if not notes.FAULT.matches(fact)]
        with composing(draft, trace, meta=meta, facts=facts) as composer:
            _copy_with_results(trace, composer, results)
            if replaced:
                text = "some expected results are not the program's, but a replay's on "
                composer.add_fact(notes.WARNING.new({"text": text + report.device}))
        with Trace(draft) as new:
            check = replay_trace(new, Options(options.device, timeout=options.timeout))
        for each in check.mismatches:
            raise OfftraceError(
                f"{target} was not written, since it would not match either: at call {each.call}, "
                f"{each.message}. Only the results of the recorded kernels can be accepted; "
                "record the program again"
            )
        with written_whole(target) as out, draft.open("rb") as source:
            shutil.copyfileobj(source, out)
    check.file = str(target)
    return report, replaced, check


class _ResultSaver(Probe):
    """Saves the chunks that differ by more than the tolerance. The others stay as recorded."""

    alters_results = True  # the confirmation pass shows which bytes nobody wrote

    def __init__(self, results: Path) -> None:
        self._results = results

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        if run.findings.first_gap is not None:  # after a missing call, a result means nothing
            return
        for number, expected, found in read_back.chunks():
            path = _folder_of(self._results, key_of(read_back)) / str(number)
            if run.is_confirmation:
                if path.exists():
                    first = np.fromfile(path, np.uint8)
                    untouched = read_back.untouched(first, found)
                    path.write_bytes(np.where(untouched, expected, first).tobytes())
            elif read_back.departs(expected, found, run.options.tolerance):
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(found.tobytes())


def _folder_of(results: Path, key: Key) -> Path:
    return results / "{}-{:x}-{}".format(*key)


def _copy_with_results(trace: Trace, composer: Composer, results: Path) -> None:
    keys = OutputKeys()

    def rewrite(call: int, old_notes: Sequence[Note], returning: bool) -> Iterator[Note]:
        new: Note = {}
        for note in old_notes:
            key = keys.of(call, note, returning=returning)
            if key and (folder := _folder_of(results, key)).exists():
                chunks = (
                    path.read_bytes() if (path := folder / str(number)).exists() else chunk
                    for number, chunk in enumerate(chunks_of(note["data"]))
                )
                is_small = isinstance(note["data"], bytes)
                new = {"data": b"".join(chunks) if is_small else composer.store(chunks)}
                yield note | new
            else:  # a capsule describes each result in a second note, for `unpack`
                yield note | new if notes.OPERAND.matches(note) else note

    copy_calls(trace, composer, rewrite)
