"""Copies a trace's calls into a new trace, with some of their notes changed."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from offtrace.tracer.trace.call import ENTERS, RETURNS, Annotation, Note
from offtrace.tracer.trace.composer import Composer
from offtrace.tracer.trace.reader import Trace

# Is given a call's id, the notes of its entry or its return, and whether they are the return's.
Rewrite = Callable[[int, Sequence[Note], bool], Iterable[Note]]


def copy_calls(trace: Trace, composer: Composer, rewrite: Rewrite) -> None:
    for step, item in trace.steps():
        if isinstance(item, Annotation):
            item = dataclasses.replace(item, notes=[*rewrite(item.next_call, item.notes, False)])
        else:
            if step & ENTERS:
                item.entry_notes = [*rewrite(item.id, item.entry_notes, False)]
            if step & RETURNS:
                item.return_notes = [*rewrite(item.id, item.return_notes, True)]
        composer.add(step, item)
