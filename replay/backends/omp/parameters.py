"""Pairs a rebuilt kernel's parameters with the recorded ones. An edit may change their order."""

from collections.abc import Sequence
from dataclasses import replace

from offtrace.replay.backends.omp.element_types import Parameter
from offtrace.replay.backends.shared.changes import UnfitError
from offtrace.tracer.api.omp.constants import MEMBER_SHIFT, MapType
from offtrace.tracer.model.omp.dwarf import path_of
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.model.omp.names import variable_of

# Clang's own, which maps do not have under these names.
_ARTIFICIAL = ("this", "vla")


def recorded_parameters(
    items: Sequence[Item], declared: list[Parameter] | None
) -> list[Parameter] | None:
    """An optimized GPU image declares none, but with -g the maps have names."""
    passed = [item for item in items if item.type & MapType.TARGET_PARAM and not item.is_hidden]
    if declared is not None and len(declared) == len(passed):
        return declared
    names = [path_of(variable_of(item) or "")[0] for item in passed]
    return [Parameter(name, None) for name in names] if any(names) or not names else None


def order_of(new: Sequence[Parameter], old: Sequence[Parameter], kernel: str) -> list[int]:
    """For each new parameter, the position of the old one that it stands for."""
    unused, names = list(range(len(old))), {each.name for each in new}
    order = []
    for name, type_ in new:
        fitting = [at for at in unused if old[at].name == name]
        if name in _ARTIFICIAL:
            fitting += [at for at in unused if not old[at].type and old[at].name not in names]
        if not fitting:
            raise UnfitError(
                f"the changed {kernel} uses {name}, which the recording did not pass to it; "
                "keep to the variables that it had, or record the changed program"
            )
        if type_ and old[fitting[0]].type not in (None, type_):
            raise UnfitError(
                f"{name} has another type in the changed {kernel}; record the changed program"
            )
        order.append(fitting[0])
        unused.remove(fitting[0])
    return order


def reordered(items: Sequence[Item], order: Sequence[int]) -> list[Item]:
    """Each parameter moves with the items behind it. One that is not in `order` is only mapped."""
    starts = [at for at, item in enumerate(items) if item.type & MapType.TARGET_PARAM]
    groups = [range(*ends) for ends in zip(starts, [*starts[1:], len(items)], strict=True)]
    moved = [at for position in order for at in groups[position]]
    places = {old: new for new, old in enumerate(dict.fromkeys([*moved, *range(len(items))]))}

    def retyped(at: int) -> Item:
        item = items[at]
        type_ = item.type % (1 << MEMBER_SHIFT)
        if places[at] >= len(moved) and not item.is_hidden:
            type_ &= ~MapType.TARGET_PARAM
        if item.parent is not None:
            type_ |= places[item.parent] + 1 << MEMBER_SHIFT
        return replace(item, type=type_)

    return [*map(retyped, places)]
