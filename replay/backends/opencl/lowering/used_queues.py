"""The queues that have been given commands since they were last waited for."""

from collections.abc import Callable

from offtrace.replay.backends.opencl.lowering.gates import UserEvents
from offtrace.tracer.trace.call import Call


class UsedQueues(set[int]):
    def note(self, call: Call) -> None:
        self.add(call.args.get("command_queue", 0))

    def finish(
        self, exists: Callable[[int], object], user_events: UserEvents, wait: Callable[[int], None]
    ) -> None:
        """Waits for those that no user event holds back. Only the others are left."""
        for queue in sorted(self):
            if exists(queue):
                if user_events.of_queue(queue):
                    continue
                wait(queue)
            self.remove(queue)
