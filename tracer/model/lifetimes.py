"""When each object was made and released, for millions of them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from offtrace.tracer.model.references import references_in
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column, Growing

_CHANGES = {"new": 1, "retain": 1, "release": -1}
_MAKES, _USES, _SHARES = range(3)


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
        events = []
        for group in batch.groups.values():
            callbacks = [n for n, t in group.function.params.items() if t.kind == "callback"]
            for rows, objects, effect, is_output in references_in(
                group, lambda effects: self._with_uses or effects != {"use"}
            ):
                succeeded = group.succeeded[rows]
                changes = (succeeded | (effect == "new")) * _CHANGES.get(effect, 0)
                roles = np.full(len(rows), _SHARES if is_output else _USES)
                if effect == "new":  # a handle that came with an error may be released, or not
                    roles = np.where(succeeded, _MAKES, _SHARES)
                for name in callbacks * (effect == "use"):
                    roles[np.array(group[name], bool)[rows]] = _SHARES
                events.append(np.array([objects, group.positions[rows], changes, roles]))
        if not events:
            return []
        merged = np.concatenate(events, axis=1)
        kinds = merged[0] & 0xFF
        return [
            use
            for kind in np.flatnonzero(np.bincount(kinds)).tolist()
            for use in _count(self.kinds[kind], batch, merged.compress(kinds == kind, axis=1))
        ]


def _count(kind: Kind, batch: Batch, events: Column) -> list[LateUse]:
    # A block has fewer than 2 ** 20 calls.
    order = np.argsort((events[0] >> 8 << 20) + events[1], kind="stable")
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

    late = np.flatnonzero((after - changes <= 0) & (roles == _USES))
    late = late[(kind.made[rows[late]] >= 0) & ~kind.shared[rows[late]]]
    found = positions[late], objects[late], kind.released[rows[late]]
    return list(map(LateUse, *(column.tolist() for column in found)))
