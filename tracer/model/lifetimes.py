"""When each object was made and released, for millions of them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from offtrace.tracer.model.references import ReferenceFinder
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.columns import Column, Growing

_POSITION_BITS = 20  # a block has fewer calls
_CHANGES = {"new": 1, "retain": 1, "release": -1}
_MAKES, _USES, _SHARES, _OPENS = range(4)  # the last comes before the batch's first call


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
        self.id, *self.state = (column.values for column in self._columns)
        self.made, self.released, self.references, self.maker, self.shared = self.state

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


class _Events(NamedTuple):
    objects: Column
    positions: Column
    change: int  # of the reference count
    role: int


class _Uses(NamedTuple):
    named: Column  # the same objects, with fewer repeats
    objects: Column
    positions: Column


class Lifetimes:
    def __init__(self, *, with_uses: bool, ignored_kinds: Iterable[str] = ()) -> None:
        self.kinds: dict[int, Kind] = defaultdict(Kind)
        self._references = ReferenceFinder(with_uses=with_uses, ignored_kinds=ignored_kinds)

    def advance(self, batch: Batch) -> list[LateUse]:
        """Gives the uses of objects that had no reference left."""
        events: list[_Events] = []
        uses = []
        for group in batch.groups.values():
            callbacks = [n for n, t in group.function.params.items() if t.kind == "callback"]
            for found in self._references.in_group(group):
                rows, objects, named, effect, is_output = found
                positions, change = group.positions.take(rows), _CHANGES.get(effect, 0)
                role = _MAKES if effect == "new" else _SHARES if is_output else _USES
                if (effect, role) != ("use", _USES):
                    events.append(_Events(objects, positions, change, role))
                    continue
                # Most are such. They change nothing, so they need not be sorted.
                uses.append(_Uses(named, objects, positions))
                events.append(_Events(named, np.full(len(named), -1), 0, _OPENS))
                for name in callbacks:
                    held = group.parameter(name).array(bool)[rows]
                    events.append(_Events(objects[held], positions[held], 0, _SHARES))
        return self._count(batch, events, uses) if any(len(e.objects) for e in events) else []

    def _count(self, batch: Batch, events: list[_Events], uses: list[_Uses]) -> list[LateUse]:
        """The objects of `uses` each have an event that `_OPENS`."""
        objects, positions, changes, roles = _in_order(batch, events)
        is_first = np.append(True, objects[1:] != objects[:-1])
        firsts, owners = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        ids = objects[firsts]
        places = [
            (self.kinds[number], chosen, self.kinds[number].rows_of(ids[chosen]))
            for number in np.flatnonzero(np.bincount(ids & 0xFF)).tolist()
            for chosen in [np.flatnonzero(ids & 0xFF == number)]
        ]
        state = np.empty((5, len(ids)), np.int64)
        for kind, chosen, rows in places:
            state[:, chosen] = [column.take(rows) for column in kind.state]
        made, released, references, maker, shared = state

        sums, calls = np.cumsum(changes), batch.columns
        after = sums + (references - (sums - changes)[firsts])[owners]
        makes, ends = np.flatnonzero(roles == _MAKES), np.flatnonzero((changes < 0) & (after == 0))
        made[owners[makes]] = calls.id[positions[makes]]
        maker[owners[makes]] = calls.function[positions[makes]]
        shared[owners[roles == _SHARES]] = True
        released[owners[ends]] = calls.id[positions[ends]]
        references[:] = after[np.append(firsts[1:], 0) - 1]
        for kind, chosen, rows in places:
            for column, values in zip(kind.state, state[:, chosen], strict=True):
                column[rows] = values

        is_known = ((made >= 0) & (shared == 0))[owners]
        late = np.flatnonzero(is_known & (after - changes <= 0) & (roles == _USES))
        where = positions[late]
        is_dead = is_known & (after <= 0)
        dying_kinds = np.bincount(objects[is_dead] & 0xFF, minlength=256)
        if uses := [each for each in uses if dying_kinds.take(each.named & 0xFF).any()]:
            used = np.concatenate([_keys(each.objects, each.positions) for each in uses])
            before = np.searchsorted(_keys(objects, positions), used) - 1
            found = np.flatnonzero(is_dead.take(before))
            late = np.append(late, before[found])
            where = np.append(where, used[found] % (1 << _POSITION_BITS) - 1)
        columns = np.array([where, objects[late], released[owners[late]]])
        order = np.lexsort([*columns[:2], columns[1] & 0xFF])
        return list(map(LateUse, *columns[:, order].tolist()))


def _keys(objects: Column, positions: Column) -> Column:
    """They sort by object, and then by call."""
    return np.asarray((objects << _POSITION_BITS) + (positions + 1))


def _in_order(batch: Batch, events: list[_Events]) -> Column:
    """The fields of `_Events` as rows, sorted by their keys."""
    objects, positions, changes, roles = zip(*events, strict=True)
    sizes = [*map(len, objects)]
    table = np.array(
        [*map(np.concatenate, (objects, positions)), *np.repeat([changes, roles], sizes, axis=1)]
    )
    failed = ~batch.succeeded.take(table[1])
    is_new = table[3] == _MAKES
    table[2, failed & ~is_new] = 0
    table[3, failed & is_new] = _SHARES  # a handle that came with an error may be released, or not
    return table.take(np.argsort(_keys(table[0], table[1]), kind="stable"), axis=1)
