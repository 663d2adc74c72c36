"""Copies of a trace with something changed, as a faulty driver or program would have left it."""

from offtrace.tracer import Trace
from offtrace.tracer.trace.call import ENTERS, Annotation
from offtrace.tracer.trace.composer import composing


def edited(source, target, edit, facts=None, more_facts=()):
    """`edit` may change a call in place, or return False to drop it. `facts` changes each fact."""
    with Trace(source) as trace:
        kept = [facts(dict(fact)) for fact in trace.index.facts] if facts else None
        with composing(target, trace, facts=kept) as new:
            for fact in more_facts:
                new.add_fact(fact)
            dropped = set()
            for point, item in trace.steps():
                if not isinstance(item, Annotation) and point & ENTERS and edit(item) is False:
                    dropped.add(item)
                if item not in dropped:
                    new.add(point, item)
    return target


def replacing_source(old, new):
    def edit(call):
        if "strings" in call.args:
            call.args["strings"] = [text.replace(old, new) for text in call.args["strings"]]
            call.args["lengths"] = None

    return edit


def flipping_output(position):
    """Changes one bit of every read-back."""

    def edit(call):
        for note in call.notes("output"):
            data = bytearray(bytes(note["data"]))
            data[position] ^= 1
            note["data"] = bytes(data)

    return edit
