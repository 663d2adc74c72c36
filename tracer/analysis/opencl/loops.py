"""Thins out loops that set arguments and launch, which are most of a long trace."""

import numpy as np

from offtrace.tracer.trace.columns import Column

LAUNCH = -1  # in place of an argument's index


def telling_rows(rows: Column, barriers: Column) -> Column:
    """Drops settings and launches, but keeps what is used between two barriers and bound at each.

    The rows are (call, kernel, index, handle) in the order of their calls, and so is the result.
    """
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
