"""In the worker: makes variants of launches, whatever their API."""

from offtrace.replay.editing.changes import Changes, Variant, Workshop
from offtrace.replay.parts import part_for
from offtrace.replay.probe import Launch


class Workshops:
    """One for each API, which keeps what it has built."""

    def __init__(self) -> None:
        self._opened: dict[object, Workshop] = {}

    def variant(self, launch: Launch, changes: Changes) -> Variant:
        return self._for(launch).variant(launch, changes)

    def shapes(self, launch: Launch) -> list[Changes]:
        return self._for(launch).shapes(launch)

    def _for(self, launch: Launch) -> Workshop:
        variants = part_for(launch.call, "variants")
        if variants not in self._opened:
            self._opened[variants] = variants.Workshop(launch)
        return self._opened[variants]
