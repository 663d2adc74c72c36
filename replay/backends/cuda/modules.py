"""Which loaded module stands for each recorded one, in a replay or in a reproducer."""

from collections.abc import Callable
from typing import Generic, TypeVar

from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace

Handle = TypeVar("Handle")

_NO_CODE = "its code was loaded before the recording, or by a private function of the driver"


class Modules(Generic[Handle]):
    """A module is loaded once for each recorded context, since each had its own globals."""

    def __init__(self, trace: Trace, load: Callable[[Data], Handle]) -> None:
        self._trace, self._load = trace, load
        self.images: dict[int, Data] = {}
        self._loaded: dict[tuple[int, int], Handle] = {}

    def get(self, module: int, context: int) -> Handle:
        if not module:
            raise UnreplayableError(_NO_CODE)
        # A managed global is looked up with no context, and belongs to the first one's module.
        contexts = [each for loaded, each in self._loaded if loaded == module]
        if contexts and (not context or contexts == [0]):
            self._loaded[module, context] = self._loaded[module, contexts[0]]
        if (module, context) not in self._loaded:
            if module not in self.images:  # another thread's record, which comes later, has it
                self.images |= {n["module"]: n["data"] for n in self._trace.notes(notes.CODE)}
            self._loaded[module, context] = self._load(self.images[module])
        return self._loaded[module, context]
