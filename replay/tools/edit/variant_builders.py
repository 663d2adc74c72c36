"""In the worker: makes variants of launches, whatever their API."""

from offtrace.replay.backends.registry import part_for
from offtrace.replay.engine.probe import Launch
from offtrace.replay.tools.edit.changes import Changes, Variant, VariantBuilder


class Workshops:
    """One for each API, which keeps what it has built."""

    def __init__(self) -> None:
        self._opened: dict[object, VariantBuilder] = {}

    def variant(self, launch: Launch, changes: Changes) -> Variant:
        return self._for(launch).variant(launch, changes)

    def shapes(self, launch: Launch) -> list[Changes]:
        return self._for(launch).shapes(launch)

    def _for(self, launch: Launch) -> VariantBuilder:
        variants = part_for(launch.call, "variants")
        if variants not in self._opened:
            self._opened[variants] = variants.VariantBuilder(launch)
        return self._opened[variants]
