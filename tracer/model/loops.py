"""Loops that set arguments and launch kernels, as columns: they are most of a long trace."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from offtrace.tracer.api.effects import Bind, Effect, Launch, Release, Retain
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.model.references import handle_in_argument
from offtrace.tracer.trace.batch import Group
from offtrace.tracer.trace.columns import Column

LAUNCH, RETAIN, RELEASE = -1, -2, -3  # in place of an argument's index
USE = -4  # `USE - index` marks an argument of a kernel that is launched only once
_SLOTS = 1 << 18


def _code_of(effect: Effect) -> int | None:
    match effect:
        case Launch():
            return LAUNCH
        case Retain("kernel"):
            return RETAIN
        case Release("kernel"):
            return RELEASE
    return None


def is_in_loops(effects: Sequence[Effect]) -> bool:
    """Whether `kernel_rows` stands for the calls of a function with these effects."""
    return any(_code_of(each) or (isinstance(each, Bind) and each.size) for each in effects)


def kernel_rows(groups: Iterable[Group]) -> Column:
    """A row of (call, kernel, index, handle) for each of their calls, in order."""
    parts = [np.empty((4, 0), np.int64)]
    for group in groups:
        for effect in effects_of(group.function.name):
            columns = np.zeros((4, len(group.ids)), np.int64)
            if isinstance(effect, Bind):
                columns[2] = group.parameter(effect.position).array()
                columns[3] = group.parameter(effect.value).map(handle_in_argument).array()
            elif code := _code_of(effect):
                columns[2] = code
            else:
                continue
            kernel = effect.kernel if isinstance(effect, Bind | Launch) else effect[-1]
            columns[0], columns[1] = group.ids, group.parameter(str(kernel)).array()
            parts.append(columns.compress(group.succeeded, axis=1))
    columns = np.concatenate(parts, axis=1)
    return columns.take(np.argsort(columns[0], kind="stable"), axis=1).T


def without_plain_values(rows: Column, bound: Mapping[int, Iterable[int]]) -> Column:
    """Drops the settings of arguments that are never memory. `bound` has those that are now."""
    _, kernels, indices, handles = columns = rows.T
    seen = set(kernels[np.diff(kernels, prepend=-1) != 0].tolist())
    older = [(kernel, index) for kernel in bound.keys() & seen for index in bound[kernel]]
    slots, may_be_memory = _slots(kernels, indices), np.zeros(_SLOTS, bool)
    may_be_memory[slots[handles != 0]] = True
    may_be_memory[_slots(*np.array(older, np.int64).reshape(-1, 2).T)] = True
    return columns.compress((indices < 0) | may_be_memory.take(slots), axis=1).T


def _slots(kernels: Column, indices: Column) -> Column:
    """A hash. Where two arguments share a slot, more rows are kept."""
    return np.asarray((kernels >> 8) * 67 + indices & _SLOTS - 1)


def with_single_uses(rows: Column, barriers: Column, is_known: Callable[[int], bool]) -> Column:
    """Libraries make a kernel object for each launch. Of such a one, only USE rows are left.

    It has no state from earlier calls, gets its arguments in order, is launched before the next
    barrier, and is then released.
    """
    if not (rows[:, 2] == RELEASE).any():
        return rows
    order = np.argsort(rows[:, 1], kind="stable")
    calls, kernels, indices = rows.T[:3].take(order, axis=1)
    starts = np.flatnonzero(np.append(True, kernels[1:] != kernels[:-1]))
    sizes = np.diff(starts, append=len(rows))
    launches, ends = starts + sizes - 2, starts + sizes - 1
    rises = np.cumsum(np.append(False, indices[1:] > np.maximum(indices[:-1], 0)))
    is_single = (indices[starts] >= 0) & (rises[launches] - rises[starts] == sizes - 3)
    is_single &= (indices[launches] == LAUNCH) & (indices[ends] == RELEASE)
    is_single &= barriers.searchsorted(calls[starts]) == barriers.searchsorted(calls[launches])
    is_single[is_single] = [not is_known(each) for each in kernels[starts[is_single]].tolist()]
    chosen, columns = np.empty(len(rows), bool), rows.T.copy()
    chosen[order] = is_single.repeat(sizes)
    is_kept = ~chosen | (columns[2] >= 0)
    columns[2] = np.where(chosen, USE - columns[2], columns[2])
    return columns.compress(is_kept, axis=1).T


def thinned(rows: Column, barriers: Column) -> Column:
    """Drops rows, but keeps what is used between two barriers and what is bound at each."""
    order = np.argsort(rows[:, 1], kind="stable")
    calls, kernels, indices, handles = rows.take(order, axis=0).T.copy()
    stretches = np.searchsorted(barriers, calls)
    # A run is one kernel between two barriers. A turn is a run's settings up to a launch, and that.
    begins_run = np.append(True, (kernels[1:] != kernels[:-1]) | (stretches[1:] != stretches[:-1]))
    launches, counts = indices == LAUNCH, indices < LAUNCH
    begins_run[1:] |= counts[:-1]  # a release may end the kernel's arguments
    runs, turns = np.cumsum(begins_run), np.cumsum(begins_run | np.append(False, launches[:-1]))

    settings = np.flatnonzero(indices >= 0)[::-1]
    settings = _first_of_each(settings, turns << 32 | indices)  # the others are overwritten
    launched = settings[np.isin(turns[settings], turns[launches], kind="table")][::-1]
    news = _first_of_each(launched, runs << 32 | indices, handles)
    kept = counts | launches & np.isin(turns, turns[news], kind="table")
    kept[news] = True
    kept[_first_of_each(settings, runs << 32 | indices)] = True
    kept[_first_of_each(np.flatnonzero(launches), runs)] = True
    return rows.take(np.sort(order[kept]), axis=0)


def _first_of_each(places: Column, *keys: Column) -> Column:
    """Of the places that agree in all keys, the one that is listed first."""
    chosen = np.array([key[places] for key in keys])
    order = np.lexsort(chosen)
    first = np.ones(len(places), bool)
    first[order[1:]] = np.diff(chosen[:, order]).any(axis=0)
    return np.asarray(places[first])
