"""Holds an item against the other run's, or against what the edited kernel gives."""

import contextlib

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call
from offtrace.ui.tui.items import Item, Versions, items_at, named, result_in, versions_of
from offtrace.ui.tui.pair import Version
from offtrace.ui.tui.session import Session


def compared_versions(
    session: Session, call: Call, items: list[Item], item: Item
) -> Steps[Versions]:
    found = versions_of(session, call, item)
    if not found.own:
        return found
    if session.edit and item.part and not (item.piece and not item.region):
        _add_edited(session, call, item, found)
    elif session.other and call.id in session.partners:
        yield from _add_other_run(session.other, session.partners[call.id], items, item, found)
    return found


def _add_edited(session: Session, call: Call, item: Item, found: Versions) -> None:
    assert session.edit
    assert item.part
    try:
        seen = session.edit.inspector.snapshot(call.id, item.part)
    except OfftraceError as error:
        found.remark = f"A replay cannot show this memory with the edit: {error}"
        return
    if not seen:
        found.is_pending = True
    elif (edited := result_in(item, call, seen.before, seen.after)) is not None:
        unchanged = (found.compared or found.own)[-1]._replace(label="unchanged")
        found.compared = [unchanged, Version("edited", edited, True)]


def _add_other_run(
    other: Session, partner: int, items: list[Item], item: Item, found: Versions
) -> Steps[None]:
    """Recorded bytes go before replayed ones: the runs may have had other devices."""
    call = other.trace.call(partner)
    if not other.flow_at(partner):
        found.is_pending = True
        return
    theirs = yield from items_at(other, call)
    alike = [each for each in theirs if bool(each.piece) == bool(item.piece)]
    ours = [each for each in items if bool(each.piece) == bool(item.piece) and not each.is_added]
    twin = alike[ours.index(item)] if item in ours and len(alike) == len(ours) else None
    twin = twin or next((each for each in alike if each.name == item.name), None)
    if not twin and item.part and other.flow and not item.piece:
        with contextlib.suppress(OfftraceError):
            twin = Item(item.name, named(theirs, other.flow, partner, item.name))
    if twin:
        versions = versions_of(other, call, twin)
        found.is_pending |= versions.is_pending and not versions.own
        found.remark = found.remark or (versions.remark and f"B: {versions.remark}")
        if versions.own:
            sides = ("A", found.own[-1]), ("B", versions.own[-1])
            found.compared = [version._replace(label=label) for label, version in sides]
