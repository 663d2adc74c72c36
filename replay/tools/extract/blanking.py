"""Makes a capsule from its draft, without the input bytes that its launches only overwrite."""

from collections.abc import Iterator, Sequence

import numpy as np

from offtrace.replay.engine.job import Options
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.region import Bytes
from offtrace.replay.tools.extract.draft import Draft
from offtrace.replay.tools.overwrites import Blanked, find_overwrites
from offtrace.replay.tools.rewriting import copy_calls
from offtrace.tracer.api import notes
from offtrace.tracer.api.notes import OPERAND
from offtrace.tracer.files import AnyPath
from offtrace.tracer.trace.call import Note
from offtrace.tracer.trace.composer import Composer, Stored, composing
from offtrace.tracer.trace.data import chunks_of
from offtrace.tracer.trace.reader import Trace

_RESULTS_IN_PLACE = (
    "the kernel reads its outputs and leaves them as they were, so one that does nothing would "
    "match too; extract a launch that changes something"
)


def write_blanked(draft: Draft, path: AnyPath, options: Options) -> None:
    with Trace(draft.path) as trace, composing(path, trace) as composer:
        changes = _Changes(draft, trace, composer)
        if draft.finished:
            # A later launch may read the bytes that an earlier one does not touch.
            is_single, last = len(draft.numbers) == 1, max(draft.finished)
            found = find_overwrites(
                trace, options, changes.add, last_call=last, blanks_rest=is_single
            )
            if found.has_writes and not (draft.changes_memory or changes.transfers):
                composer.add_fact(notes.GAP.new({"text": _RESULTS_IN_PLACE}))
        copy_calls(trace, composer, changes.rewrite)


class _Changes:
    def __init__(self, draft: Draft, trace: Trace, composer: Composer) -> None:
        self._draft, self._trace, self._composer = draft, trace, composer
        self.transfers: dict[int, Note] = {}  # by call: the operand note for its new data
        self._inputs: dict[int, dict[int, Stored]] = {}  # by the launch's call and by key

    def add(self, blanked: Blanked) -> None:
        launch, key = self._draft.finished[blanked.call], blanked.key
        if key not in launch.writes:
            return
        described = [*self._trace.call(blanked.call).notes(OPERAND)][launch.keys.index(key)]
        before = blanked.before
        if key in launch.reads:
            # Where the recording's results are not this device's, the trial shows nothing.
            (output,) = self._trace.call(launch.reads[key]).notes(notes.OUTPUT)
            expected = as_bytes(output["data"])
            agrees = expected == blanked.results
            before = np.where(agrees, before, as_bytes(described["data"]))
            after = self._store(np.where(agrees, blanked.after, expected))
            self.transfers[launch.reads[key]] = {**described, "data": after}
        stored = self._inputs.setdefault(blanked.call, {})[key] = self._store(before)
        self.transfers[launch.writes[key]] = {**described, "data": stored}

    def _store(self, data: Bytes) -> Stored:
        return self._composer.store(chunks_of(data.tobytes()))

    def rewrite(self, call: int, old_notes: Sequence[Note], returning: bool) -> Iterator[Note]:
        described = self.transfers.get(call)
        keys = iter(self._draft.finished[call].keys if call in self._inputs else ())
        for note in old_notes:
            kind = note.get("note")
            if described and kind == notes.INPUT:
                yield note | {"data": described["data"]}
            elif described and kind == notes.OUTPUT:
                yield from (note | {"data": described["data"]}, described)
            elif kind != notes.OPERAND:
                yield note
            elif not described:
                yield note | {"data": self._inputs.get(call, {}).get(next(keys, 0), note["data"])}
