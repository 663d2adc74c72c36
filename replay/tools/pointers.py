"""Makes device memory comparable between replays, whose addresses differ."""

from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Run


def with_recorded_pointers(run: Run, data: Bytes) -> Bytes:
    """With the recording's addresses in place of the live pointers that it stores."""
    return run.host.pointers.inverse().translated(data)
