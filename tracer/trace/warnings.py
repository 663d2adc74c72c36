"""What a trace's facts say is wrong with it."""

from collections.abc import Sequence

from offtrace.tracer.trace.call import Note


def warnings_of(facts: Sequence[Note]) -> list[str]:
    """Gaps, and warnings whose `unless` no other fact provides."""
    provided = {fact["key"] for fact in facts if fact["fact"] == "provides"}
    texts = (
        fact["text"]
        for fact in facts
        if fact["fact"] in ("gap", "warning") and fact.get("unless") not in provided
    )
    return list(dict.fromkeys(texts))
