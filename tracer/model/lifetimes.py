"""When each object was made and released, for millions of them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from offtrace.tracer.model.references import references_in
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column, Growing

_CHANGES = {"new": 1, "retain": 1, "release": -1}
_MAKES, _USES, _SHARES, _OPENS = range(4)  # the last is before the batch's first call
_POSITION_BITS = 20  # a block has fewer calls


class Kind:
    """The objects of one kind, by ascending id. A call that is not in the trace is -1."""

    def __init__(self) -> None:
        self._columns = (
            Growing(np.int64), Growing(np.int32), Growing(np.int32), Growing(np.int32),
            Growing(np.uint16), Growing(np.bool_),
        )  # fmt: skip
        self._refresh()

    def _refresh(self) -> None:
        # A `shared` one may outlive its references: another object, or a callback, may hold it.
        self.id, self.made, self.released, self.references, self.maker, self.shared = (
            column.values for column in self._columns
        )

    def rows_of(self, ids: Column) -> Column:
        """Adds those that are new. `ids` are sorted and distinct."""
        rows = np.searchsorted(self.id, ids)
        known = rows < len(self.id)
        known[known] = self.id[rows[known]] == ids[known]
        if known.all():
            return rows
        new, first = ids[~known], rows[~known][0]
        for column, value in zip(self._columns, (new, -1, -1, 0, 0, False), strict=True):
            column.extend(np.full(new.shape, value))
        self._refresh()
        order = np.argsort(self.id[first:], kind="stable")
        for column in self._columns:
            column.values[first:] = column.values[first:][order]
        return np.searchsorted(self.id, ids)


class LateUse(NamedTuple):
    position: int  # in the batch
    object_id: int
    released: int


class Lifetimes:
    def __init__(self, *, with_uses: bool) -> None:
        self.kinds: dict[int, Kind] = defaultdict(Kind)
        self._with_uses = with_uses

    def advance(self, batch: Batch) -> list[LateUse]:
        """Gives the uses of objects that had no reference left."""
        events, uses = [], defaultdict[int, list[Column]](list)
        for group in batch.groups.values():
            callbacks = [n for n, t in group.function.params.items() if t.kind == "callback"]
            for rows, objects, named, effect, is_output in references_in(
                group, lambda effects: self._with_uses or effects != {"use"}
            ):
                positions = group.positions.take(rows)
                if effect == "use" and not is_output and not callbacks:
                    # Most are such. They change nothing, so they need not be sorted.
                    events.append(np.array(np.broadcast_arrays(named, -1, 0, _OPENS)))
                    keys, kinds = _keys(objects, positions), _kinds_of(named)
                    for kind in kinds:
                        uses[kind].append(keys[objects & 0xFF == kind] if kinds[1:] else keys)
                    continue
                succeeded = group.succeeded[rows]
                changes = (succeeded | (effect == "new")) * _CHANGES.get(effect, 0)
                roles = np.full(len(rows), _SHARES if is_output else _USES)
                if effect == "new":  # a handle that came with an error may be released, or not
                    roles = np.where(succeeded, _MAKES, _SHARES)
                for name in callbacks * (effect == "use"):
                    roles[group.parameter(name).array(bool)[rows]] = _SHARES
                events.append(np.array([objects, positions, changes, roles]))
        if not events:
            return []
        merged = np.concatenate(events, axis=1)
        return [
            use
            for kind in _kinds_of(merged[0])
            for use in _count(
                self.kinds[kind], batch, merged.compress(merged[0] & 0xFF == kind, 1), uses[kind]
            )
        ]


def _kinds_of(objects: Column) -> list[int]:
    kinds: list[int] = np.flatnonzero(np.bincount(objects & 0xFF)).tolist()
    return kinds


def _keys(objects: Column, positions: Column) -> Column:
    """They sort one kind's events by object, and then by call."""
    return np.asarray((objects >> 8 << _POSITION_BITS) + (positions + 1))


def _count(kind: Kind, batch: Batch, events: Column, uses: list[Column]) -> list[LateUse]:
    """`uses` has the keys of plain uses, whose objects each have an event that `_OPENS`."""
    keys = _keys(events[0], events[1])
    order = np.argsort(keys, kind="stable")
    objects, positions, changes, roles = events.take(order, axis=1)
    first = np.append(True, objects[1:] != objects[:-1])
    last, owners = np.append(first[1:], True), np.cumsum(first) - 1
    distinct_rows = kind.rows_of(objects[first])
    rows, calls = distinct_rows[owners], batch.columns.id[positions]
    sums = np.cumsum(changes)
    after = sums + (kind.references[distinct_rows] - (sums - changes)[first])[owners]

    makes = roles == _MAKES
    kind.made[rows[makes]] = calls[makes]
    kind.maker[rows[makes]] = batch.columns.function[positions[makes]]
    kind.shared[rows[roles == _SHARES]] = True
    ends = (changes < 0) & (after == 0)
    kind.released[rows[ends]] = calls[ends]
    kind.references[distinct_rows] = after[last]

    is_known = (kind.made[rows] >= 0) & ~kind.shared[rows]
    late = np.flatnonzero(is_known & (after - changes <= 0) & (roles == _USES))
    places = positions[late]
    if uses and (is_dead := is_known & (after <= 0)).any():
        used = np.concatenate(uses)
        before = np.searchsorted(keys.take(order), used) - 1
        found = np.flatnonzero(is_dead.take(before))
        late = np.append(late, before[found])
        places = np.append(places, used[found] % (1 << _POSITION_BITS) - 1)
    columns = np.array([places, objects[late], kind.released[rows[late]]])
    return list(map(LateUse, *columns[:, np.lexsort(columns[:2])].tolist()))
