"""In the worker: makes variants of launches, whatever their API."""

from offtrace.replay.backends.protocols import Variant, VariantBuilder
from offtrace.replay.backends.registry import backend_of
from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.launch import Launch


class VariantBuilders:
    """Opens each API's builder at its first launch."""

    def __init__(self) -> None:
        self._opened: dict[object, VariantBuilder] = {}

    def variant(self, launch: Launch, changes: Changes) -> Variant:
        return self._for(launch).variant(launch, changes)

    def shapes(self, launch: Launch) -> list[Changes]:
        return self._for(launch).shapes(launch)

    def _for(self, launch: Launch) -> VariantBuilder:
        backend = backend_of(launch.call)
        if backend not in self._opened:
            self._opened[backend] = backend.variant_builder(launch)
        return self._opened[backend]
