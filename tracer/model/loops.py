"""Loops that set arguments and launch kernels, as columns: they are most of a long trace."""

from collections.abc import Iterable

import numpy as np

from offtrace.tracer.api.effects import Bind, Launch
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.model.references import handles_in_arguments
from offtrace.tracer.trace.batch import Group
from offtrace.tracer.trace.columns import Column

LAUNCH = -1  # in place of an argument's index


def kernel_rows(groups: Iterable[Group]) -> Column:
    """A row of (call, kernel, index, handle) for each setting and launch, in their order."""
    parts = [np.empty((0, 4), np.int64)]
    for group in groups:
        for effect in effects_of(group.function.name):
            if isinstance(effect, Bind | Launch):
                rows = np.full((len(group.ids), 4), LAUNCH)
                rows[:, 0], rows[:, 1] = group.ids, group[effect.kernel]
                if isinstance(effect, Bind):
                    rows[:, 2] = group[effect.position]
                    rows[:, 3] = handles_in_arguments(group[effect.value])
                parts.append(rows[group.succeeded])
    rows = np.concatenate(parts)
    return rows.take(np.argsort(rows[:, 0], kind="stable"), axis=0)


def thinned(rows: Column, barriers: Column) -> Column:
    """Drops rows, but keeps what is used between two barriers and what is bound at each."""
    order = np.argsort(rows[:, 1], kind="stable")
    calls, kernels, indices, handles = rows.take(order, axis=0).T.copy()
    stretches = np.searchsorted(barriers, calls)
    # A run is one kernel between two barriers. A turn is a run's settings up to a launch, and that.
    begins_run = np.append(True, (kernels[1:] != kernels[:-1]) | (stretches[1:] != stretches[:-1]))
    launches = indices == LAUNCH
    runs, turns = np.cumsum(begins_run), np.cumsum(begins_run | np.append(False, launches[:-1]))

    settings = np.flatnonzero(~launches)[::-1]
    settings = _first_of_each(settings, turns << 32 | indices)  # the others are overwritten
    launched = settings[np.isin(turns[settings], turns[launches], kind="table")][::-1]
    news = _first_of_each(launched, runs << 32 | indices, handles)
    kept = launches & np.isin(turns, turns[news], kind="table")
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
