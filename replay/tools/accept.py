"""Writes a trace that expects the results of a replay, and carries its tolerance."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from offtrace.replay.backends.replaying import replay_trace
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.outputs import Key, OutputKeys, key_of
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.report import Report
from offtrace.replay.engine.run import Probe, Run
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import written_whole
from offtrace.tracer.trace.call import ENTERS, RETURNS, Aside, Note
from offtrace.tracer.trace.composer import Composer, composing
from offtrace.tracer.trace.data import chunks_of
from offtrace.tracer.trace.reader import Trace


class Acceptor(Probe):
    """Keeps the chunks that differ by more than the tolerance. The others stay as recorded."""

    alters_results = True  # the second replay shows which bytes nobody wrote

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        if run.findings.first_gap is not None:  # what follows a missing call is no result
            return
        for number, expected, found in read_back.chunks():
            path = self._place(key_of(read_back)) / str(number)
            if run.is_confirmation:
                if path.exists():
                    first = np.fromfile(path, np.uint8)
                    untouched = read_back.untouched(first, found)
                    path.write_bytes(np.where(untouched, expected, first).tobytes())
            elif read_back.departs(expected, found, run.options.tolerance):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(found.tobytes())

    def _place(self, key: Key) -> Path:
        return self._folder / "results" / "{}-{:x}-{}".format(*key)

    def write(
        self, trace: Trace, options: Options, device: str, target: Path
    ) -> tuple[int, Report]:
        """Gives how many results changed, and what a replay of the new trace finds."""
        draft, changed = self._folder / "draft.offtrace", len([*self._folder.glob("results/*")])
        tolerance = options.tolerance.over(trace)
        with composing(draft, trace, meta={"tolerance": tolerance.to_plain()}) as composer:
            self._copy(trace, composer)
            if changed:
                text = f"some expected results are not the program's, but a replay's on {device}"
                composer.add_fact({"fact": "warning", "text": text})
        with Trace(draft) as new:
            report = replay_trace(new, Options(options.device, timeout=options.timeout))
        if report.mismatches:
            raise OfftraceError(
                f"{target} was not written, since it would not match either: at call "
                f"{report.mismatches[0].call}, {report.mismatches[0].message}. Only the results "
                "of the recorded kernels can be accepted; record the program again"
            )
        with written_whole(target) as out, draft.open("rb") as source:
            shutil.copyfileobj(source, out)
        return changed, report

    def _copy(self, trace: Trace, composer: Composer) -> None:
        keys = OutputKeys()

        def accepted(call_id: int, notes: Sequence[Note], returning: bool = False) -> list[Note]:
            return [
                self._accepted(composer, keys.of(call_id, note, returning=returning), note)
                for note in notes
            ]

        for step, item in trace.steps():
            if isinstance(item, Aside):
                item = dataclasses.replace(item, notes=accepted(item.next_call, item.notes))
            else:
                if step & ENTERS:
                    item.entry_notes = accepted(item.id, item.entry_notes)
                if step & RETURNS:
                    item.return_notes = accepted(item.id, item.return_notes, returning=True)
            composer.add(step, item)

    def _accepted(self, composer: Composer, key: Key | None, note: Note) -> Note:
        if not key or not (folder := self._place(key)).exists():
            return note
        chunks = (
            path.read_bytes() if (path := folder / str(number)).exists() else chunk
            for number, chunk in enumerate(chunks_of(note["data"]))
        )
        is_small = isinstance(note["data"], bytes)
        return note | {"data": b"".join(chunks) if is_small else composer.store(chunks)}
