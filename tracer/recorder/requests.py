"""What others ask of a running recorder: to save its window, or to stop with their rank."""

import queue
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from offtrace.tracer.agent import layout
from offtrace.tracer.api.notes import STOP
from offtrace.tracer.recorder import remote
from offtrace.tracer.recorder.ranks import launcher_of
from offtrace.tracer.recorder.shared_memory import SharedMemory
from offtrace.tracer.trace.call import Note

if TYPE_CHECKING:
    from concurrent.futures import Future

_NEXT_LAUNCH_SECONDS, _READ_BACK_SECONDS = 0.5, 30
_ANSWER_SECONDS = 60
_CAUSES = {layout.STOP_ON_NAN: "a NaN came back", layout.STOP_ON_ERROR: "a call failed"}

_Answer = tuple[remote.Message, list[int]]


class Requests:
    """Requests come in threads of their own. The public methods are for the recorder's thread."""

    def __init__(self, memory: SharedMemory, rank: int | None) -> None:
        self._memory, self._rank = memory, rank
        self._listener: remote.Listener | None = None
        self._savers: queue.SimpleQueue[Future[_Answer]] = queue.SimpleQueue()
        self._has_passed_stop_on = False
        self.stop_fact: Note | None = None  # for a cause that is not the agent's

    def listen(self, pid: int, environment: Mapping[str, str]) -> None:
        self._listener = remote.Listener(pid, launcher_of(pid, environment), self._handle)

    def stop(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            listener.stop()
        while not self._savers.empty():
            self._savers.get().set_result(({}, []))

    @property
    def want_window(self) -> bool:
        return not self._savers.empty()

    def give_window(self, window: Callable[[], tuple[remote.Message, int]]) -> None:
        while not self._savers.empty():
            answer, descriptor = window()
            self._savers.get().set_result((answer, [descriptor]))

    def note_stop(self, cause: str, text: str) -> None:
        if not (self.stop_fact or self._memory.session.stopped_on):
            self.stop_fact = STOP.new({"cause": cause, "text": text})

    def pass_stop_on(self) -> None:
        """If the agent has stopped the recording, the job's other ranks on this host stop too."""
        cause = _CAUSES.get(self._memory.session.stopped_on)
        if cause and self._listener and not self._has_passed_stop_on:
            self._has_passed_stop_on = True
            request = {"request": "stop", "text": f"{cause} on rank {self._rank}"}
            remote.tell_other_ranks(self._listener.address, request)

    def _handle(self, request: remote.Message) -> _Answer:
        if request["request"] == "stop":
            self.note_stop("rank", request["text"])
            self._memory.close_window()
        elif request["request"] == "save" and self._memory.last:
            from concurrent.futures import Future  # slow to load, and the program would wait

            self._await_read_back()
            answer: Future[_Answer] = Future()
            self._savers.put(answer)
            self._memory.ring_doorbell()
            return answer.result(_ANSWER_SECONDS) if self._listener else ({}, [])
        return {}, []

    def _await_read_back(self) -> None:
        """Ends the segment with its next launch, so that the newest ones have results to check."""
        session, start = self._memory.session, time.monotonic()
        segment = session.wanted_segment = session.segment
        while session.segment == segment and session.active:
            is_reading = session.ending_segment == segment
            if time.monotonic() > start + (
                _READ_BACK_SECONDS if is_reading else _NEXT_LAUNCH_SECONDS
            ):
                return
            time.sleep(0.002)
